package flumen.host;

import org.apache.log4j.AppenderSkeleton;
import org.apache.log4j.spi.LoggingEvent;
import org.apache.log4j.spi.ThrowableInformation;

/** The agent's log for log4j 1.2, which Flume has up to 1.9. log_settings.rs names it. */
public final class Log4jAppender extends AppenderSkeleton {
    @Override
    protected void append(LoggingEvent event) {
        ThrowableInformation thrown = event.getThrowableInformation();
        Log.write(
                Owner.current(),
                Log.levelNamed(event.getLevel().toString()),
                event.getLoggerName(),
                String.valueOf(event.getRenderedMessage()),
                thrown == null ? null : thrown.getThrowable());
    }

    @Override
    public boolean requiresLayout() {
        return false;
    }

    @Override
    public void close() {}
}
