package oldest;

import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.List;
import javax.servlet.http.HttpServletRequest;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.event.EventBuilder;
import org.apache.flume.source.http.HTTPSourceHandler;

/** Makes an event of a request's parameter "text". */
public final class Query implements HTTPSourceHandler {
    @Override
    public void configure(Context context) {}

    @Override
    public List<Event> getEvents(HttpServletRequest request) {
        return Collections.singletonList(EventBuilder.withBody(request.getParameter("text"), StandardCharsets.UTF_8));
    }
}
