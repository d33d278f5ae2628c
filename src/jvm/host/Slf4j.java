package flumen.host;

import org.slf4j.LoggerFactory;

/**
 * Starts slf4j ahead of the plug-ins, as Flume's main does. What a thread logs while another starts it is lost, and in
 * older releases its logger stays mute for good.
 */
final class Slf4j {
    private static final long PAUSE_MILLIS = 10;

    private Slf4j() {}

    static void startFor(String extensionPoint) throws InterruptedException {
        // Interceptors seldom log, and log4j 2 takes a second and much memory. Its slf4j also mends such loggers.
        boolean canWait = extensionPoint.equals("interceptor") && ClassPath.has("org.apache.logging.log4j.Logger");
        if (!canWait && ClassPath.has("org.slf4j.LoggerFactory")) {
            while (LoggerFactory.getILoggerFactory().getClass().getSimpleName().startsWith("Substitute")) {
                Thread.sleep(PAUSE_MILLIS);
            }
        }
    }
}
