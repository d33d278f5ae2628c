package flumen.host;

import java.nio.charset.StandardCharsets;
import java.time.ZonedDateTime;
import java.time.format.DateTimeFormatter;
import java.time.format.DateTimeParseException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import javax.servlet.http.Cookie;

/** The headers of a request, and what a servlet can read from them. */
final class HttpHeaders {
    private final List<String> names = new ArrayList<>();
    private final Map<String, List<String>> values = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);

    HttpHeaders(Input arguments) {
        for (int left = arguments.number(); left > 0; left--) {
            String name = arguments.text();
            if (values.putIfAbsent(name, new ArrayList<>()) == null) {
                names.add(name);
            }
            values.get(name).add(new String(arguments.bytes(), StandardCharsets.ISO_8859_1));
        }
    }

    List<String> names() {
        return names;
    }

    List<String> all(String name) {
        return values.getOrDefault(name, Collections.emptyList());
    }

    String first(String name) {
        return values.containsKey(name) ? values.get(name).get(0) : null;
    }

    long number(String name) {
        return values.containsKey(name) ? Long.parseLong(first(name)) : -1;
    }

    long time(String name) {
        if (!values.containsKey(name)) {
            return -1;
        }
        try {
            return ZonedDateTime.parse(first(name), DateTimeFormatter.RFC_1123_DATE_TIME).toEpochSecond() * 1000;
        } catch (DateTimeParseException notADate) {
            throw new IllegalArgumentException(notADate);
        }
    }

    /** Null if there are none. */
    Cookie[] cookies() {
        List<Cookie> cookies = new ArrayList<>();
        for (String pair : String.join(";", all("Cookie")).split(";")) {
            String[] parts = pair.split("=", 2);
            try {
                if (parts.length == 2) {
                    cookies.add(new Cookie(parts[0].trim(), parts[1].trim().replaceFirst("^\"(.*)\"$", "$1")));
                }
            } catch (IllegalArgumentException reservedName) {
                // Such as $Version, which is no cookie.
            }
        }
        return cookies.isEmpty() ? null : cookies.toArray(new Cookie[0]);
    }

    /** From the one that the client likes best. Without any, the JVM's. */
    List<Locale> locales() {
        List<Locale> locales = new ArrayList<>();
        try {
            for (Locale.LanguageRange range : Locale.LanguageRange.parse(String.join(",", all("Accept-Language")))) {
                if (range.getWeight() > 0) {
                    locales.add(Locale.forLanguageTag(range.getRange()));
                }
            }
        } catch (IllegalArgumentException unreadable) {
            locales.clear();
        }
        return locales.isEmpty() ? Collections.singletonList(Locale.getDefault()) : locales;
    }
}
