package flumen.host;

import java.io.ByteArrayInputStream;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;

/** Hosts an agent's Java components. The agent is at the other end of descriptor 0, which is a socket. */
public final class Main {
    private Main() {}

    public static void main(String[] arguments) {
        // A plug-in that reads its standard input must not get the agent's messages.
        System.setIn(new ByteArrayInputStream(new byte[0]));
        // Plain streams, since Flume stops a thread by interrupting it, and that would close an NIO channel.
        Link link = new Link(new FileInputStream(FileDescriptor.in), new FileOutputStream(FileDescriptor.in));
        try {
            link.serve(new Host(link));
        } finally {
            // The agent is gone. Threads and shutdown hooks of plug-ins must not keep the JVM.
            Runtime.getRuntime().halt(0);
        }
    }
}
