package flumen.host;

import java.io.IOException;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.net.InetAddress;
import java.net.UnknownHostException;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import javax.servlet.http.HttpServletRequest;

/** A request as a servlet sees it. It is a proxy, since each release of the servlet API has further methods. */
final class HttpRequest implements InvocationHandler {
    static final class Unsupported extends UnsupportedOperationException {
        private static final long serialVersionUID = 1;
        final String method;

        Unsupported(String method) {
            super("flumen does not have HttpServletRequest." + method);
            this.method = method;
        }
    }

    private final String method;
    private final String protocol;
    private final String path;
    private final String query;
    private final boolean isSecure;
    private final String remoteAddress;
    private final int remotePort;
    private final String localAddress;
    private final int localPort;
    private final HttpHeaders headers;
    private final HttpContent content;
    private final Map<String, Object> attributes = new HashMap<>();

    HttpRequest(Input arguments) throws UnknownHostException {
        method = arguments.text();
        protocol = arguments.text();
        path = arguments.text();
        query = arguments.flag() ? arguments.text() : null;
        isSecure = arguments.flag();
        remoteAddress = InetAddress.getByAddress(arguments.bytes()).getHostAddress();
        remotePort = arguments.number();
        localAddress = InetAddress.getByAddress(arguments.bytes()).getHostAddress();
        localPort = arguments.number();
        headers = new HttpHeaders(arguments);
        content = new HttpContent(method, query, headers.first("Content-Type"), arguments.bytes());
    }

    HttpServletRequest asServletRequest() {
        Class<?>[] contract = {HttpServletRequest.class};
        return (HttpServletRequest) Proxy.newProxyInstance(contract[0].getClassLoader(), contract, this);
    }

    @Override
    public Object invoke(Object proxy, Method called, Object[] arguments) throws IOException {
        String name = arguments != null && arguments[0] instanceof String ? (String) arguments[0] : null;
        switch (called.getName()) {
            case "getMethod":
                return method;
            case "getProtocol":
                return protocol;
            case "getScheme":
                return scheme();
            case "isSecure":
                return isSecure;
            case "getRequestURI":
                return path;
            case "getRequestURL":
                return url();
            case "getServletPath":
                return UrlEncoding.decodePath(path);
            case "getContextPath":
                return "";
            case "getQueryString":
                return query;
            case "getServerName":
                return serverName();
            case "getServerPort":
                return serverPort();
            case "getRemoteAddr":
            case "getRemoteHost":
                return remoteAddress;
            case "getRemotePort":
                return remotePort;
            case "getLocalAddr":
            case "getLocalName":
                return localAddress;
            case "getLocalPort":
                return localPort;

            case "getHeader":
                return headers.first(name);
            case "getHeaders":
                return Collections.enumeration(headers.all(name));
            case "getHeaderNames":
                return Collections.enumeration(headers.names());
            case "getIntHeader":
                return Math.toIntExact(headers.number(name));
            case "getDateHeader":
                return headers.time(name);
            case "getCookies":
                return headers.cookies();
            case "getLocale":
                return headers.locales().get(0);
            case "getLocales":
                return Collections.enumeration(headers.locales());
            case "getContentType":
                return headers.first("Content-Type");
            case "getContentLength":
                return Math.toIntExact(headers.number("Content-Length"));
            case "getContentLengthLong":
                return headers.number("Content-Length");

            case "getCharacterEncoding":
                return content.encoding();
            case "setCharacterEncoding":
                content.setEncoding(name);
                return null;
            case "getInputStream":
                return content.stream();
            case "getReader":
                return content.reader();
            case "getParameter":
                return content.parameters().containsKey(name) ? content.parameters().get(name)[0] : null;
            case "getParameterValues":
                return content.parameters().get(name);
            case "getParameterNames":
                return Collections.enumeration(content.parameters().keySet());
            case "getParameterMap":
                return content.parameters();

            case "getAttribute":
                return attribute(name);
            case "getAttributeNames":
                return Collections.enumeration(attributes.keySet());
            case "setAttribute":
                attributes.compute(name, (same, earlier) -> arguments[1]);
                return null;
            case "removeAttribute":
                attributes.remove(name);
                return null;

            // Flume has one servlet for all paths, and nobody logs in to it.
            case "getPathInfo":
            case "getPathTranslated":
            case "getAuthType":
            case "getRemoteUser":
            case "getUserPrincipal":
                return null;
            case "isUserInRole":
            case "isAsyncStarted":
                return false;

            case "equals":
                return proxy == arguments[0];
            case "hashCode":
                return hashCode();
            case "toString":
                return "Request(" + method + " " + path + ")";
            default:
                throw new Unsupported(called.getName());
        }
    }

    private Object attribute(String name) {
        // Under TLS, Jetty has the client's certificate here. Null would say that the client has none.
        if (isSecure && name != null && name.startsWith("javax.servlet.request.")) {
            throw new Unsupported("getAttribute for the details of TLS");
        }
        return attributes.get(name);
    }

    private String scheme() {
        return isSecure ? "https" : "http";
    }

    private int usualPort() {
        return isSecure ? 443 : 80;
    }

    private StringBuffer url() {
        String port = serverPort() == usualPort() ? "" : ":" + serverPort();
        return new StringBuffer(scheme() + "://" + serverName() + port + path);
    }

    private String serverName() {
        String host = headers.first("Host");
        return host == null ? localAddress : host.replaceFirst(":\\d{1,5}$", "");
    }

    private int serverPort() {
        String host = headers.first("Host");
        if (host == null) {
            return localPort;
        }
        return host.equals(serverName()) ? usualPort() : Integer.parseInt(host.substring(serverName().length() + 1));
    }
}
