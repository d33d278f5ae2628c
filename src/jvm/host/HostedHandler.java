package flumen.host;

import java.util.List;
import java.util.Objects;
import org.apache.flume.Event;
import org.apache.flume.source.http.HTTPBadRequestException;
import org.apache.flume.source.http.HTTPSourceHandler;

/** Runs the handler of an HTTP source. As in Flume, it serves several requests at once. */
final class HostedHandler implements Component {
    private static final int EVENTS = 0;
    private static final int BAD_REQUEST = 1;
    private static final int UNSUPPORTED = 2;

    private final HTTPSourceHandler handler;

    HostedHandler(Definition definition) throws ReflectiveOperationException {
        handler = definition.newObject(HTTPSourceHandler.class);
        handler.configure(definition.context());
    }

    @Override
    public void start() {}

    @Override
    public void handle(String method, Input arguments, Output result) throws Exception {
        try {
            List<Event> events = handler.getEvents(new HttpRequest(arguments).asServletRequest());
            result.number(EVENTS).events(Objects.requireNonNull(events, "getEvents() returned null"));
        } catch (HTTPBadRequestException bad) {
            result.number(BAD_REQUEST).text(Objects.toString(bad.getMessage(), ""));
        } catch (HttpRequest.Unsupported unsupported) {
            result.number(UNSUPPORTED).text(unsupported.method);
        }
    }

    @Override
    public void stop() {}
}
