"""Generate, compare, minimise and diagnose; the service; the command line."""
