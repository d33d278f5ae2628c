package requests;

import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Enumeration;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.CountDownLatch;
import javax.servlet.http.Cookie;
import javax.servlet.http.HttpServletRequest;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.event.EventBuilder;
import org.apache.flume.source.http.HTTPBadRequestException;
import org.apache.flume.source.http.HTTPSourceHandler;

/** Makes events of what it can learn of a request. The path says what to do. */
public final class Echo implements HTTPSourceHandler {
    private final CountDownLatch meeting = new CountDownLatch(3);
    private final Map<String, String> headers = new TreeMap<>();

    @Override
    public void configure(Context context) {
        if (new File("broken").exists()) {
            throw new IllegalStateException("the handler is broken");
        }
        headers.put("site", context.getString("site"));
    }

    @Override
    public List<Event> getEvents(HttpServletRequest request) throws Exception {
        List<String> lines = new ArrayList<>();
        switch (request.getRequestURI()) {
            case "/lines":
                request.getReader().lines().forEach(lines::add);
                break;
            case "/bad":
                throw new HTTPBadRequestException("cannot read " + request.getReader().readLine());
            case "/throw":
                throw new IllegalStateException("cannot cope with " + request.getReader().readLine());
            case "/null":
                return null;
            case "/session":
                request.getSession();
                break;
            case "/meet":
                meeting.countDown();
                meeting.await();
                break;
            case "/hang":
                new File("hung").createNewFile();
                Thread.sleep(Long.MAX_VALUE);
                break;
            default:
                describe(request, lines);
        }
        List<Event> events = new ArrayList<>();
        lines.forEach(line -> events.add(EventBuilder.withBody(line, StandardCharsets.UTF_8, headers)));
        return events;
    }

    private static void describe(HttpServletRequest request, List<String> lines) throws Exception {
        lines.add(join(request.getMethod(), request.getProtocol(), request.getScheme(), request.isSecure()));
        lines.add(join(request.getRequestURL(), request.getRequestURI(), request.getQueryString()));
        lines.add(join(request.getContextPath(), request.getServletPath(), request.getPathInfo()));
        lines.add(join(request.getServerName(), request.getServerPort(), request.getRemoteAddr(), request.getLocalAddr()));
        lines.add(join(request.getContentType(), request.getContentLength(), request.getCharacterEncoding()));
        lines.add(join(request.getLocale(), request.getIntHeader("Retries"), request.getDateHeader("If-Modified-Since")));
        Map<String, String> found = new TreeMap<>();
        for (Enumeration<?> names = request.getHeaderNames(); names.hasMoreElements(); ) {
            String name = (String) names.nextElement();
            Enumeration<?> values = request.getHeaders(name);
            found.put("header " + name, Collections.list(values).toString());
        }
        for (Cookie cookie : request.getCookies() == null ? new Cookie[0] : request.getCookies()) {
            found.put("cookie " + cookie.getName(), cookie.getValue());
        }
        for (Object name : request.getParameterMap().keySet()) {
            found.put("parameter " + name, Arrays.toString(request.getParameterValues((String) name)));
        }
        found.forEach((name, value) -> lines.add(name + ": " + value));
        request.setAttribute("note", "kept");
        lines.add(join(request.getAttribute("note"), request.getParameter("a"), request.getHeader("APPID")));

        ByteArrayOutputStream body = new ByteArrayOutputStream();
        InputStream in = request.getInputStream();
        for (int next = in.read(); next >= 0; next = in.read()) {
            body.write(next);
        }
        lines.add("body: " + Arrays.toString(body.toByteArray()));
    }

    private static String join(Object... values) {
        return Arrays.toString(values);
    }
}
