package flumen.host;

import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.util.Map;

/** Tells the agent why the JVM ends, where the exit status does not. */
final class Ending {
    /** The words and the status of -XX:+ExitOnOutOfMemoryError, which ending.rs knows. */
    private static final byte[] OUT_OF_MEMORY =
            "\nTerminating due to java.lang.OutOfMemoryError: ".getBytes(StandardCharsets.UTF_8);

    private static final int OUT_OF_MEMORY_STATUS = 3;
    private static final int MAX_CAUSES = 16;
    private static final OutputStream REAL_OUTPUT = new FileOutputStream(FileDescriptor.out);

    private Ending() {}

    static void watch(Link link) {
        Thread.setDefaultUncaughtExceptionHandler((thread, thrown) -> {
            haltIfOutOfMemory(thrown);
            Log.write(Log.ERROR, "the thread " + thread.getName() + " ended with an exception", thrown);
        });
        // Hooks run side by side, so this one gets through even if another waits for the thread that called exit.
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            link.announceEnd(causeOfShutdown());
            Log.flush();
        }));
    }

    /** For those that the JVM's option does not cover, such as a lack of threads or of direct buffers. */
    static void haltIfOutOfMemory(Throwable thrown) {
        Throwable cause = thrown;
        for (int depth = 0; cause != null && depth < MAX_CAUSES; cause = cause.getCause(), depth++) {
            if (cause instanceof OutOfMemoryError) {
                halt(cause.getMessage());
            }
        }
    }

    private static void halt(String message) {
        try {
            REAL_OUTPUT.write(OUT_OF_MEMORY);
            REAL_OUTPUT.write(String.valueOf(message).getBytes(StandardCharsets.UTF_8));
        } catch (IOException agentIsGone) {
            // Nobody is left to tell.
        } finally {
            Runtime.getRuntime().halt(OUT_OF_MEMORY_STATUS);
        }
    }

    private static String causeOfShutdown() {
        for (Map.Entry<Thread, StackTraceElement[]> thread : Thread.getAllStackTraces().entrySet()) {
            boolean isInExit = false;
            for (StackTraceElement frame : thread.getValue()) {
                String className = frame.getClassName();
                isInExit |= className.equals("java.lang.Shutdown");
                if (isInExit && className.startsWith("java.lang.Terminator")) {
                    return "the JVM was sent " + thread.getKey().getName().replace(" handler", "");
                }
                if (isInExit && !className.matches("(java|jdk|sun)\\..*")) {
                    String place = frame.getFileName() + ":" + frame.getLineNumber();
                    return "System.exit was called by " + className + "." + frame.getMethodName() + "(" + place + ")";
                }
            }
        }
        return "the JVM shut down";
    }
}
