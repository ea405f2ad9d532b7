/* Comes before the glue file of a tracing build, to have tracer.c serve in its place. */
#include "gtefuzz.h"

#ifdef __cplusplus
extern "C"
#endif
int gtefuzz_serve_traced(const char *name, gtefuzz_put put, gtefuzz_get get, gtefuzz_command command);
#define gtefuzz_serve gtefuzz_serve_traced
