package graphclust;

import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Reads values from the worker. The format is described in codec.py, which writes it. */
final class Decoder {
    private final DataInputStream in;

    Decoder(InputStream in) {
        this.in = new DataInputStream(in);
    }

    /** {@code references} is what {@link Encoder#writeArguments} returned for this call. */
    Object read(List<Object> references) throws IOException {
        int tag = in.readUnsignedByte();
        return switch (tag) {
            case 'N' -> null;
            case 'T' -> true;
            case 'F' -> false;
            case 'I' -> readBytes(Long.BYTES).getLong();
            case 'D' -> readBytes(Double.BYTES).getDouble();
            case 'S' -> readText();
            case 'K' -> references.get(readCount());
            case 's' -> Arrays.asList(readText().split("\0", -1));
            case 'i' -> {
                long[] numbers = new long[readCount()];
                readBytes(Math.multiplyExact(numbers.length, Long.BYTES)).asLongBuffer().get(numbers);
                yield numbers;
            }
            case 'd' -> {
                double[] numbers = new double[readCount()];
                readBytes(Math.multiplyExact(numbers.length, Double.BYTES)).asDoubleBuffer().get(numbers);
                yield numbers;
            }
            case 'r' -> splitNumbers((long[]) read(references), read(references));
            case 'L' -> {
                List<Object> list = new ArrayList<>();
                for (int remaining = readCount(); remaining > 0; remaining--) {
                    list.add(read(references));
                }
                yield list;
            }
            case 'M' -> {
                Map<String, Object> map = new HashMap<>();
                for (int remaining = readCount(); remaining > 0; remaining--) {
                    map.put((String) read(references), read(references));
                }
                yield map;
            }
            default -> throw new IOException("The worker sent the unknown tag " + tag);
        };
    }

    /** Skips whatever the interpreter printed as it started, up to the zero byte with which the worker begins. */
    void awaitStart() throws IOException {
        while (in.readUnsignedByte() != 0) {
            continue;
        }
    }

    private static List<Object> splitNumbers(long[] sizes, Object numbers) {
        List<Object> arrays = new ArrayList<>(sizes.length);
        int start = 0;
        for (long size : sizes) {
            int stop = start + (int) Math.max(size, 0);
            arrays.add(size < 0 ? null
                    : numbers instanceof long[] integers ? Arrays.copyOfRange(integers, start, stop)
                    : Arrays.copyOfRange((double[]) numbers, start, stop));
            start = stop;
        }
        return arrays;
    }

    private String readText() throws IOException {
        return new String(readBytes(readCount()).array(), StandardCharsets.UTF_8);
    }

    private int readCount() throws IOException {
        return readBytes(Integer.BYTES).getInt();
    }

    private ByteBuffer readBytes(int count) throws IOException {
        byte[] bytes = new byte[count];
        in.readFully(bytes);
        return ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
    }
}
