// A young GTE as a gtefuzz target: all 64 registers, and SQR. MIT licence.
//
//     javac Gte.java && gtefuzz run --target "lines:java Gte" --commands sqr
import java.io.*;

public class Gte {
    // The adapter. Keep this, and point put, get and command at your own GTE.
    public static void main(String[] arguments) throws IOException {
        var in = new BufferedReader(new InputStreamReader(System.in));
        var out = new PrintWriter(System.out, false);
        for (String line; (line = in.readLine()) != null; ) {
            String[] words = line.split(" ");
            int reg = Integer.parseInt(words[1]), value = Integer.parseUnsignedInt(words[2], 16);
            switch (words[0]) {
                case "w" -> put(reg, value);
                case "c" -> command(value);
                case "r" -> out.println("=" + java.util.HexFormat.of().toHexDigits(get(reg)));
                default -> out.flush();
            }
        }
    }

    static final int IR1 = 9, SXY0 = 12, SXY2 = 14, SXYP = 15, MAC1 = 25;
    static final int IRGB = 28, ORGB = 29, LZCS = 30, LZCR = 31, FLAG = 63;
    static final int[] r = new int[64];

    static void put(int reg, int value) {
        switch (reg) {
            case 1, 3, 5, 8, 9, 10, 11, 36, 44, 52, 58, 59, 61, 62 -> r[reg] = (short) value;
            case 7, 16, 17, 18, 19 -> r[reg] = value & 0xffff;
            case SXYP -> { System.arraycopy(r, SXY0 + 1, r, SXY0, 2); r[SXY2] = value; }
            case IRGB -> { for (int i = 0; i < 3; i++) r[IR1 + i] = (value >> 5 * i & 31) << 7; }
            case FLAG -> r[reg] = value & 0x7ffff000;
            default -> r[reg] = value;
        }
    }

    static int channel(int i) { return Math.max(0, Math.min(r[IR1 + i] >> 7, 31)) << 5 * i; }

    static int get(int reg) {
        return switch (reg) {
            case SXYP -> r[SXY2];
            case IRGB, ORGB -> channel(0) | channel(1) | channel(2);
            case LZCR -> Integer.numberOfLeadingZeros(r[LZCS] ^ r[LZCS] >> 31);
            case FLAG -> r[FLAG] | ((r[FLAG] & 0x7f87e000) != 0 ? 1 << 31 : 0);
            default -> r[reg];
        };
    }

    static void command(int word) {
        r[FLAG] = 0;
        for (int i = 0; i < 3 && (word & 0x3f) == 0x28; i++) {
            r[MAC1 + i] = r[IR1 + i] * r[IR1 + i] >> 12 * (word >> 19 & 1);
            r[IR1 + i] = Math.min(r[MAC1 + i], 0x7fff);
            if (r[IR1 + i] != r[MAC1 + i]) r[FLAG] |= 1 << (24 - i);
        }
    }
}
