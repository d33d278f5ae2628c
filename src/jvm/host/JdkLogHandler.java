package flumen.host;

import java.util.Objects;
import java.util.logging.ConsoleHandler;
import java.util.logging.Handler;
import java.util.logging.Level;
import java.util.logging.LogRecord;
import java.util.logging.Logger;
import java.util.logging.SimpleFormatter;

/** Takes the place of the console in java.util.logging. */
final class JdkLogHandler extends Handler {
    private JdkLogHandler() {
        setFormatter(new SimpleFormatter());
    }

    static void install(int mostDetailedLevel) {
        Logger root = Logger.getLogger("");
        for (Handler handler : root.getHandlers()) {
            if (handler instanceof ConsoleHandler) {
                root.removeHandler(handler);
            }
        }
        root.addHandler(new JdkLogHandler());
        if (mostDetailedLevel == Log.DEBUG) {
            root.setLevel(Level.FINE);
        }
    }

    @Override
    public void publish(LogRecord record) {
        String logger = Objects.toString(record.getLoggerName(), "");
        String message = String.valueOf(getFormatter().formatMessage(record));
        Log.write(Owner.current(), levelOf(record.getLevel().intValue()), logger, message, record.getThrown());
    }

    @Override
    public void flush() {}

    @Override
    public void close() {}

    private static int levelOf(int value) {
        if (value >= Level.SEVERE.intValue()) {
            return Log.ERROR;
        }
        if (value >= Level.WARNING.intValue()) {
            return Log.WARN;
        }
        return value >= Level.INFO.intValue() ? Log.INFO : Log.DEBUG;
    }
}
