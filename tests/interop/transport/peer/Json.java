import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.stream.Collectors;

/** Writes maps, collections, strings, numbers and booleans as JSON. */
final class Json {
    private Json() {}

    static Map<String, Object> object(final Object... namesAndValues) {
        final Map<String, Object> object = new LinkedHashMap<>();
        for (int i = 0; i < namesAndValues.length; i += 2) {
            object.put((String)namesAndValues[i], namesAndValues[i + 1]);
        }
        return object;
    }

    static String write(final Object value) {
        if (value instanceof Map) {
            return ((Map<?, ?>)value)
                .entrySet()
                .stream()
                .map(entry -> quote(entry.getKey().toString()) + ":" + write(entry.getValue()))
                .collect(Collectors.joining(",", "{", "}"));
        }
        if (value instanceof Collection) {
            return ((Collection<?>)value)
                .stream()
                .map(Json::write)
                .collect(Collectors.joining(",", "[", "]"));
        }
        return value instanceof String ? quote((String)value) : String.valueOf(value);
    }

    private static String quote(final String text) {
        final StringBuilder quoted = new StringBuilder("\"");
        for (final char c : text.toCharArray()) {
            if (c < ' ' || c > '~' || c == '"' || c == '\\') {
                quoted.append(String.format("\\u%04x", (int)c));
            } else {
                quoted.append(c);
            }
        }
        return quoted.append('"').toString();
    }
}
