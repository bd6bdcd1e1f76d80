package graphclust;

import java.io.IOException;
import java.io.OutputStream;
import java.lang.reflect.Array;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.AbstractList;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.neo4j.graphdb.Entity;
import org.neo4j.graphdb.Node;

/** Writes values to the worker. The format is described in codec.py, which reads it. */
final class Encoder {
    private static final int BUFFER_BYTES = 1 << 16; // the size of a pipe's own buffer

    private final OutputStream out;
    private final ByteBuffer buffer = ByteBuffer.allocate(BUFFER_BYTES).order(ByteOrder.LITTLE_ENDIAN);
    private List<Object> references;

    Encoder(OutputStream out) {
        this.out = out;
    }

    void write(Object value) throws IOException {
        if (value == null) {
            writeTag('N');
        } else if (value instanceof Boolean flag) {
            writeTag(flag ? 'T' : 'F');
        } else if (value instanceof Double || value instanceof Float) {
            writeTag('D').putDouble(((Number) value).doubleValue());
        } else if (value instanceof Number number) {
            writeTag('I').putLong(number.longValue());
        } else if (value instanceof String text) {
            writeText('S', text);
        } else if (value instanceof List<?> list) {
            writeList(list);
        } else if (value instanceof Map<?, ?> map) {
            writeTag('M').putInt(map.size());
            for (Map.Entry<?, ?> entry : map.entrySet()) {
                write(entry.getKey());
                write(entry.getValue());
            }
        } else if (value instanceof Entity entity) {
            writeReference(entity instanceof Node ? 'V' : 'E', entity.getElementId(), entity);
        } else if (value instanceof double[] numbers) {
            writeTag('d').putInt(numbers.length);
            writeNumbers(numbers, numbers.length);
        } else if (value instanceof float[] numbers) {
            writeTag('d').putInt(numbers.length);
            for (float number : numbers) {
                reserveBuffer().putDouble(number);
            }
        } else if (value instanceof long[] numbers) {
            writeTag('i').putInt(numbers.length);
            writeNumbers(numbers, numbers.length);
        } else if (value.getClass().isArray()) {
            writeList(asList(value));
        } else if (references == null && value.getClass().getSimpleName().endsWith("Vector")) {
            write(getCoordinates(value));
        } else {
            writeReference('O', value.toString(), value);
        }
    }

    /** Writes a caller's arguments, and returns those values in them that Python knows only by their index. */
    List<Object> writeArguments(Object arguments) throws IOException {
        try {
            references = new ArrayList<>();
            write(arguments);
            return references;
        } finally {
            references = null;
        }
    }

    void flush() throws IOException {
        drain();
        out.flush();
    }

    /** A list of one plain type goes as a block, which Python decodes without a loop. */
    private void writeList(List<?> list) throws IOException {
        if (!list.isEmpty() && list.stream().allMatch(Long.class::isInstance)) {
            write(list.stream().mapToLong(Long.class::cast).toArray());
        } else if (!list.isEmpty() && list.stream().allMatch(Double.class::isInstance)) {
            write(list.stream().mapToDouble(Double.class::cast).toArray());
        } else if (!list.isEmpty() && list.stream().allMatch(item -> item instanceof String s && s.indexOf(0) < 0)) {
            writeText('s', String.join("\0", list.toArray(new String[0])));
        } else if (isArrayList(list, long[].class)) {
            writeArrays(list, 'i');
        } else if (isArrayList(list, double[].class)) {
            writeArrays(list, 'd');
        } else {
            writeTag('L').putInt(list.size());
            for (Object item : list) {
                write(item);
            }
        }
    }

    private static boolean isArrayList(List<?> list, Class<?> arrayType) {
        return list.stream().allMatch(item -> item == null || arrayType.isInstance(item));
    }

    private void writeArrays(List<?> arrays, char kind) throws IOException {
        long[] sizes = arrays.stream().mapToLong(array -> array == null ? -1 : Array.getLength(array)).toArray();
        writeTag('r');
        write(sizes);
        writeTag(kind).putInt(Math.toIntExact(Arrays.stream(sizes).filter(size -> size > 0).sum()));
        for (Object array : arrays) {
            writeNumbers(array, array == null ? 0 : Array.getLength(array));
        }
    }

    /** Copies a long[] or a double[] through the buffer. */
    private void writeNumbers(Object numbers, int length) throws IOException {
        for (int start = 0; start < length; ) {
            int count = Math.min(length - start, reserveBuffer().remaining() / Long.BYTES);
            if (numbers instanceof long[] integers) {
                buffer.asLongBuffer().put(integers, start, count);
            } else {
                buffer.asDoubleBuffer().put((double[]) numbers, start, count);
            }
            buffer.position(buffer.position() + count * Long.BYTES);
            start += count;
        }
    }

    private static List<Object> asList(Object array) {
        return new AbstractList<>() {
            @Override
            public Object get(int index) {
                return Array.get(array, index);
            }

            @Override
            public int size() {
                return Array.getLength(array);
            }
        };
    }

    /** By reflection, because Neo4j 5 has no VECTOR type to compile against. */
    private static double[] getCoordinates(Object vector) throws IOException {
        try {
            double[] numbers = new double[(Integer) vector.getClass().getMethod("dimensions").invoke(vector)];
            Method coordinate = vector.getClass().getMethod("doubleValue", int.class);
            for (int i = 0; i < numbers.length; i++) {
                numbers[i] = (Double) coordinate.invoke(vector, i);
            }
            return numbers;
        } catch (ReflectiveOperationException failure) {
            throw new IOException("This release of Neo4j holds vectors in a form that graphclust cannot read", failure);
        }
    }

    private void writeReference(char kind, String text, Object value) throws IOException {
        writeText(references == null ? 'S' : kind, text);
        if (references != null) {
            reserveBuffer().putInt(references.size());
            references.add(value);
        }
    }

    private void writeText(char kind, String text) throws IOException {
        byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
        writeTag(kind).putInt(bytes.length);
        if (bytes.length <= buffer.remaining()) {
            buffer.put(bytes);
        } else {
            drain();
            out.write(bytes);
        }
    }

    private ByteBuffer writeTag(char kind) throws IOException {
        return reserveBuffer().put((byte) kind);
    }

    /** Returns the buffer, with space for a tag and a number. */
    private ByteBuffer reserveBuffer() throws IOException {
        if (buffer.remaining() <= Long.BYTES) {
            drain();
        }
        return buffer;
    }

    private void drain() throws IOException {
        out.write(buffer.array(), 0, buffer.position());
        buffer.clear();
    }
}
