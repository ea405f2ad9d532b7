// A young GTE as a gtefuzz target: all 64 registers, and SQR. MIT licence.
//
//	go build gte.go && gtefuzz run --target lines:./gte --commands sqr
package main

import (
	"bufio"
	"fmt"
	"math/bits"
	"os"
	"strconv"
	"strings"
)

// The adapter. Keep this, and point put, get and command at your own GTE.
func main() {
	in, out := bufio.NewScanner(os.Stdin), bufio.NewWriter(os.Stdout)
	for in.Scan() {
		words := strings.Fields(in.Text())
		reg, _ := strconv.Atoi(words[1])
		value, _ := strconv.ParseUint(words[2], 16, 32)
		switch words[0] {
		case "w":
			put(reg, int32(value))
		case "c":
			command(uint32(value))
		case "r":
			fmt.Fprintf(out, "=%08X\n", uint32(get(reg)))
		case "f":
			out.Flush()
		}
	}
}

const ir1, sxy0, sxy2, sxyp, mac1, irgb, orgb, lzcs, lzcr, flag = 9, 12, 14, 15, 25, 28, 29, 30, 31, 63

var r [64]int32

func put(reg int, value int32) {
	switch reg {
	case 1, 3, 5, 8, 9, 10, 11, 36, 44, 52, 58, 59, 61, 62:
		r[reg] = int32(int16(value))
	case 7, 16, 17, 18, 19:
		r[reg] = value & 0xffff
	case sxyp:
		r[sxy0], r[sxy0+1], r[sxy2] = r[sxy0+1], r[sxy2], value
	case irgb:
		for i := 0; i < 3; i++ {
			r[ir1+i] = (value >> (5 * i) & 31) << 7
		}
	case flag:
		r[reg] = value & 0x7ffff000
	default:
		r[reg] = value
	}
}

func get(reg int) (value int32) {
	switch {
	case reg == sxyp:
		return r[sxy2]
	case reg == irgb || reg == orgb:
		for i := 0; i < 3; i++ {
			value |= clamp(r[ir1+i]>>7, 31) << (5 * i)
		}
		return value
	case reg == lzcr:
		return int32(bits.LeadingZeros32(uint32(r[lzcs] ^ r[lzcs]>>31)))
	case reg == flag && r[flag]&0x7f87e000 != 0:
		return r[flag] | -0x80000000
	}
	return r[reg]
}

func clamp(value, high int32) int32 {
	if value < 0 {
		return 0
	} else if value > high {
		return high
	}
	return value
}

func command(word uint32) {
	r[flag] = 0
	for i := 0; i < 3 && word&0x3f == 0x28; i++ {
		r[mac1+i] = r[ir1+i] * r[ir1+i] >> (12 * (word >> 19 & 1))
		r[ir1+i] = clamp(r[mac1+i], 0x7fff)
		if r[ir1+i] != r[mac1+i] {
			r[flag] |= 1 << (24 - i)
		}
	}
}
