package flumen.host;

import java.io.ByteArrayInputStream;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;

/** Hosts an agent's Java components. The agent is at the other end of descriptor 0, which is a socket. */
public final class Main {
    private Main() {}

    /** The one argument is the most detailed level that the agent logs. */
    public static void main(String[] arguments) throws ReflectiveOperationException {
        if (!ClassPath.has("org.apache.flume.Context") || !ClassPath.has("org.apache.flume.Sink")) {
            System.err.println("Flume's own jars are not on the class path. Give its directory with --flume-home");
            System.exit(1);
        }
        // A plug-in that reads its standard input must not get the agent's messages.
        System.setIn(new ByteArrayInputStream(new byte[0]));
        // Plain streams, since Flume stops a thread by interrupting it, and that would close an NIO channel.
        Link link = new Link(new FileInputStream(FileDescriptor.in), new FileOutputStream(FileDescriptor.in));
        Log.start(link, Integer.parseInt(arguments[0]));
        Ending.watch(link);
        copySslVariables();
        try {
            link.serve(new Host(link));
        } catch (Throwable thrown) {
            Thread.getDefaultUncaughtExceptionHandler().uncaughtException(Thread.currentThread(), thrown);
        } finally {
            // The agent is gone. Threads and shutdown hooks of plug-ins must not keep the JVM.
            Runtime.getRuntime().halt(1);
        }
    }

    /** Flume's own main does this from 1.9 on. It starts log4j, so it is left out where it has nothing to do. */
    private static void copySslVariables() throws ReflectiveOperationException {
        String helper = "org.apache.flume.util.SSLUtil";
        if (System.getenv().keySet().stream().anyMatch(name -> name.startsWith("FLUME_SSL_")) && ClassPath.has(helper)) {
            Class.forName(helper).getMethod("initGlobalSSLParameters").invoke(null);
        }
    }
}
