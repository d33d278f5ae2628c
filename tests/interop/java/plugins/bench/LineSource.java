package bench;

import java.io.BufferedReader;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import org.apache.flume.Context;
import org.apache.flume.EventDeliveryException;
import org.apache.flume.FlumeException;
import org.apache.flume.event.EventBuilder;
import org.apache.flume.source.AbstractPollableSource;

/** Puts the lines of a file, each by a call of its own. */
public final class LineSource extends AbstractPollableSource {
    private BufferedReader lines;

    @Override
    protected void doConfigure(Context context) {
        try {
            lines = Files.newBufferedReader(Paths.get(context.getString("file")));
        } catch (IOException error) {
            throw new FlumeException(error);
        }
    }

    @Override
    protected void doStart() {}

    @Override
    protected Status doProcess() throws EventDeliveryException {
        try {
            String line = lines.readLine();
            if (line == null) {
                return Status.BACKOFF;
            }
            getChannelProcessor().processEvent(EventBuilder.withBody(line, StandardCharsets.UTF_8));
            return Status.READY;
        } catch (IOException error) {
            throw new EventDeliveryException(error);
        }
    }

    @Override
    protected void doStop() {}
}
