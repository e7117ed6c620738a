import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.io.OutputStream;
import java.math.BigInteger;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.Iterator;
import org.agrona.concurrent.UnsafeBuffer;

/**
 * Has generated encoders write the values that each line of standard input gives, and saves the
 * messages as `longeron pub --format binary` takes them. It knows nothing of SBE's layout.
 *
 * A line is an encoder's class, its header's class, and a struct. A struct is a count, and so many
 * names and values. A value is "null", "number N", "text HEX", "bytes HEX", "struct ..." or "list",
 * a count and values.
 */
public final class Writer {
    private static Iterator<String> words;

    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try (OutputStream output = Files.newOutputStream(Path.of(arguments[0]))) {
            for (String line; (line = input.readLine()) != null; ) {
                words = Arrays.asList(line.split(" ", -1)).iterator();
                Object encoder = Class.forName(words.next()).getConstructor().newInstance();
                Object header = Class.forName(words.next()).getConstructor().newInstance();
                byte[] bytes = new byte[16384];
                Arrays.fill(bytes, (byte) 0xA5); // What no encoder writes must not matter.
                call(encoder, "wrapAndApplyHeader", new UnsafeBuffer(bytes), 0, header);
                words.next();
                writeStruct(encoder);
                int length = (int) call(encoder, "limit");
                output.write(ByteBuffer.allocate(4).order(ByteOrder.LITTLE_ENDIAN).putInt(length).array());
                output.write(bytes, 0, length);
            }
        }
    }

    private static void writeStruct(Object encoder) throws Exception {
        for (int count = Integer.parseInt(words.next()); count > 0; count--) {
            String name = words.next();
            switch (words.next()) {
                case "null" -> writeNull(encoder, name);
                case "number" -> call(encoder, name, number(typeOf(encoder, name, 1)));
                case "text" -> call(encoder, name, text(typeOf(encoder, name, 1)));
                case "bytes" -> writeBytes(encoder, name);
                case "struct" -> writeStruct(call(encoder, name));
                default -> writeList(encoder, name, Integer.parseInt(words.next()));
            }
        }
    }

    private static void writeNull(Object encoder, String name) throws Exception {
        Class<?> type = typeOf(encoder, name, 1);
        call(encoder, name, type.isEnum() ? type.getField("NULL_VAL").get(null) : call(encoder, name + "NullValue"));
    }

    private static void writeBytes(Object encoder, String name) throws Exception {
        byte[] bytes = HexFormat.of().parseHex(words.next());
        String put = "put" + Character.toUpperCase(name.charAt(0)) + name.substring(1);
        encoder.getClass().getMethod(put, byte[].class, int.class, int.class).invoke(encoder, bytes, 0, bytes.length);
    }

    private static void writeList(Object encoder, String name, int count) throws Exception {
        Object group = find(encoder, name + "Count", 1) == null ? null : call(encoder, name + "Count", count);
        Object set = find(encoder, name, 0) == null ? null : call(call(encoder, name), "clear");
        for (int i = 0; i < count; i++) {
            words.next();
            if (group != null) {
                writeStruct(call(group, "next"));
            } else if (set != null) {
                call(set, (String) text(String.class), true);
            } else {
                call(encoder, name, i, number(typeOf(encoder, name, 2)));
            }
        }
    }

    private static Object number(Class<?> type) {
        String word = words.next();
        if (type == float.class) return (float) Double.parseDouble(word);
        if (type == double.class) return Double.parseDouble(word);
        BigInteger value = new BigInteger(word);
        if (type == byte.class) return value.byteValue();
        if (type == short.class) return value.shortValue();
        if (type == int.class) return value.intValue();
        return value.longValue();
    }

    private static Object text(Class<?> type) throws Exception {
        String text = new String(HexFormat.of().parseHex(words.next()), StandardCharsets.UTF_8);
        if (type == byte.class) return (byte) text.charAt(0);
        return type.isEnum() ? type.getField(text).get(null) : text;
    }

    private static Method find(Object object, String name, int parameters) {
        for (Method method : object.getClass().getMethods()) {
            if (method.getName().equals(name) && method.getParameterCount() == parameters && !method.isBridge()
                && !Arrays.asList(method.getParameterTypes()).contains(CharSequence.class)) {
                return method;
            }
        }
        return null;
    }

    private static Class<?> typeOf(Object encoder, String name, int parameters) {
        return find(encoder, name, parameters).getParameterTypes()[parameters - 1];
    }

    private static Object call(Object object, String name, Object... arguments) throws Exception {
        return find(object, name, arguments.length).invoke(object, arguments);
    }
}
