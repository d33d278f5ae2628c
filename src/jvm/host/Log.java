package flumen.host;

import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.io.UnsupportedEncodingException;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** Sends what plug-ins print or log to the agent's log, within a limit for each component. */
final class Log {
    static final int ERROR = 0;
    static final int WARN = 1;
    static final int INFO = 2;
    static final int DEBUG = 3;

    static final int MAX_RECORD_CHARS = 64 * 1024;
    /** Its lines are a sink's output, so none may be left out. */
    private static final String LOGGER_SINK = "org.apache.flume.sink.LoggerSink";

    private static final Printed OUT = new Printed(INFO);
    private static final Printed ERR = new Printed(WARN);
    /** By the owner's label, which outlasts its instances. Errors have their own, so that chatter cannot hide them. */
    private static final Map<String, Allowance> FOR_ERRORS = new ConcurrentHashMap<>();

    private static final Map<String, Allowance> FOR_OTHERS = new ConcurrentHashMap<>();

    private static volatile Link link;
    private static volatile int lastLevel;

    private Log() {}

    static void start(Link toAgent, int mostDetailedLevel) {
        link = toAgent;
        lastLevel = mostDetailedLevel;
        try {
            System.setOut(new PrintStream(OUT, false, "UTF-8"));
            System.setErr(new PrintStream(ERR, false, "UTF-8"));
        } catch (UnsupportedEncodingException impossible) {
            throw new AssertionError(impossible);
        }
        JdkLogHandler.install(mostDetailedLevel);
    }

    /** The host's own words about this thread's owner. The exception may be null. */
    static void write(int level, String message, Throwable thrown) {
        write(Owner.current(), level, "", message, thrown);
    }

    static void write(Owner owner, int level, String logger, String message, Throwable thrown) {
        boolean isEvent = logger.equals(LOGGER_SINK);
        if (isEvent) {
            send(owner.label, level, true, message);
            return;
        }
        Allowance allowance = (level == ERROR ? FOR_ERRORS : FOR_OTHERS).computeIfAbsent(owner.label, Allowance::new);
        if (level > lastLevel || !allowance.admits()) {
            return;
        }
        StringWriter whole = new StringWriter();
        whole.append(logger.isEmpty() ? "" : logger + ": ").append(message);
        if (thrown != null) {
            thrown.printStackTrace(new PrintWriter(whole.append('\n')));
        }
        String text = whole.getBuffer().substring(0, Math.min(whole.getBuffer().length(), MAX_RECORD_CHARS));
        allowance.spendOn(text);
        send(owner.label, level, false, text);
    }

    /** Sends unfinished lines, and the counts of what was left out. */
    static void flush() {
        OUT.endLine();
        ERR.endLine();
        FOR_ERRORS.values().forEach(Log::reportLeftOut);
        FOR_OTHERS.values().forEach(Log::reportLeftOut);
    }

    /** The level that log4j calls by this name. */
    static int levelNamed(String name) {
        switch (name) {
            case "FATAL":
            case "ERROR":
                return ERROR;
            case "WARN":
                return WARN;
            case "DEBUG":
            case "TRACE":
                return DEBUG;
            default:
                return INFO;
        }
    }

    private static void reportLeftOut(Allowance allowance) {
        long count = allowance.takeLeftOut();
        if (count > 0) {
            String limit = "over the limit of " + Allowance.LINES_A_SECOND + " lines a second";
            send(allowance.label, WARN, false, count + " messages were left out, " + limit);
        }
    }

    private static void send(String label, int level, boolean isEvent, String text) {
        link.log(new Output().number(level).flag(isEvent).text(label).text(text));
    }
}
