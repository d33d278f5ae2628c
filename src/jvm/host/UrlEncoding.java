package flumen.host;

import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.flume.source.http.HTTPBadRequestException;

/** Reads percent escapes. Unlike URLDecoder, it refuses what is not valid in the charset, and does not alter it. */
final class UrlEncoding {
    /** Tiny parameters take far more memory than their bytes. Jetty allows 1,000 names. */
    private static final int MAX_PARAMETERS = 10_000;

    private UrlEncoding() {}

    static String decodePath(String path) {
        byte[] bytes = path.replaceAll(";[^/]*", "").replace("+", "%2B").getBytes(StandardCharsets.UTF_8);
        return decode(bytes, 0, bytes.length, StandardCharsets.UTF_8);
    }

    static void decodePairs(byte[] text, Charset charset, Map<String, List<String>> pairs) {
        int count = 0;
        int start = 0;
        while (start < text.length) {
            int end = find('&', text, start, text.length);
            if (end > start) {
                if (++count > MAX_PARAMETERS) {
                    throw new HTTPBadRequestException("it has more than " + MAX_PARAMETERS + " parameters");
                }
                int equals = find('=', text, start, end);
                String value = decode(text, Math.min(equals + 1, end), end, charset);
                pairs.computeIfAbsent(decode(text, start, equals, charset), name -> new ArrayList<>()).add(value);
            }
            start = end + 1;
        }
    }

    /** The end, if the mark is not there. */
    private static int find(char mark, byte[] text, int start, int end) {
        int place = start;
        while (place < end && text[place] != mark) {
            place++;
        }
        return place;
    }

    private static int digit(byte character) {
        return Character.digit(character, 16);
    }

    private static String decode(byte[] text, int start, int end, Charset charset) {
        byte[] bytes = new byte[end - start];
        int length = 0;
        for (int place = start; place < end; place++) {
            int next = text[place] == '+' ? ' ' : text[place];
            if (next == '%') {
                next = place + 2 < end ? digit(text[++place]) << 4 | digit(text[++place]) : -1;
                if (next < 0) {
                    throw new HTTPBadRequestException("a % is not followed by two hexadecimal digits");
                }
            }
            bytes[length++] = (byte) next;
        }
        try {
            return charset.newDecoder().decode(ByteBuffer.wrap(bytes, 0, length)).toString();
        } catch (CharacterCodingException invalid) {
            throw new HTTPBadRequestException("a parameter or the path is not valid " + charset.name());
        }
    }
}
