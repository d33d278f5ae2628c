package flumen.host;

import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.InputStreamReader;
import java.io.UnsupportedEncodingException;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.servlet.ServletInputStream;
import org.apache.flume.source.http.HTTPBadRequestException;

/** The body and the parameters of a request. As in any servlet, a form's body is read as one or the other. */
final class HttpContent {
    private static final Pattern CHARSET = Pattern.compile(";\\s*charset=\"?([^\\s\";]+)", Pattern.CASE_INSENSITIVE);

    /** The last two methods are those of the servlet API 3.1. */
    public static final class Body extends ServletInputStream {
        private final ByteArrayInputStream bytes;

        Body(byte[] body) {
            bytes = new ByteArrayInputStream(body);
        }

        @Override
        public int read() {
            return bytes.read();
        }

        @Override
        public int read(byte[] into, int start, int length) {
            return bytes.read(into, start, length);
        }

        @Override
        public int available() {
            return bytes.available();
        }

        public boolean isFinished() {
            return available() == 0;
        }

        public boolean isReady() {
            return true;
        }
    }

    private final String query;
    private final boolean isForm;
    private byte[] body;
    private String encoding;
    private Body stream;
    private BufferedReader reader;
    private Map<String, String[]> parameters;

    HttpContent(String method, String query, String contentType, byte[] body) {
        this.query = query;
        this.body = body;
        String type = contentType == null ? "" : contentType.toLowerCase(Locale.ROOT);
        isForm = method.equals("POST") && type.startsWith("application/x-www-form-urlencoded");
        Matcher named = CHARSET.matcher(contentType == null ? "" : contentType);
        if (named.find()) {
            // Jetty gives this one in capitals, and handlers compare it so.
            encoding = named.group(1).equalsIgnoreCase("UTF-8") ? "UTF-8" : named.group(1);
        } else if (type.startsWith("application/json")) {
            encoding = "UTF-8";
        }
    }

    String encoding() {
        return encoding;
    }

    void setEncoding(String name) throws UnsupportedEncodingException {
        if (stream == null) {
            charset(name);
            encoding = name;
        }
    }

    ServletInputStream stream() {
        if (stream == null) {
            stream = new Body(body);
        }
        return stream;
    }

    BufferedReader reader() throws UnsupportedEncodingException {
        if (reader == null) {
            Charset charset = encoding == null ? StandardCharsets.ISO_8859_1 : charset(encoding);
            reader = new BufferedReader(new InputStreamReader(stream(), charset));
        }
        return reader;
    }

    Map<String, String[]> parameters() {
        if (parameters == null) {
            Map<String, List<String>> found = new LinkedHashMap<>();
            if (query != null) {
                UrlEncoding.decodePairs(query.getBytes(StandardCharsets.UTF_8), StandardCharsets.UTF_8, found);
            }
            if (isForm && stream == null) {
                UrlEncoding.decodePairs(body, charsetOfForm(), found);
                body = new byte[0];
            }
            Map<String, String[]> arrays = new LinkedHashMap<>();
            found.forEach((name, values) -> arrays.put(name, values.toArray(new String[0])));
            parameters = Collections.unmodifiableMap(arrays);
        }
        return parameters;
    }

    private Charset charsetOfForm() {
        try {
            return encoding == null ? StandardCharsets.UTF_8 : charset(encoding);
        } catch (UnsupportedEncodingException unknown) {
            throw new HTTPBadRequestException("the charset of the form is not known");
        }
    }

    private static Charset charset(String name) throws UnsupportedEncodingException {
        try {
            return Charset.forName(name);
        } catch (IllegalArgumentException unknown) {
            throw new UnsupportedEncodingException(name);
        }
    }
}
