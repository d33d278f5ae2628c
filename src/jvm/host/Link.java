package flumen.host;

import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;

/** Calls in both directions over one stream. link.rs describes the frames. */
final class Link {
    private static final int CALL = 0;
    private static final int REPLY = 1;
    private static final int FAILURE = 2;
    private static final int LOG = 3;
    private static final int END = 4;

    /** Takes the agent's calls on the thread that reads them, so it must not wait. */
    interface Receiver {
        void receive(Call call);
    }

    /** The agent did not do what it was asked. */
    static final class Refusal extends RuntimeException {
        private static final long serialVersionUID = 1;

        Refusal(String cause) {
            super(cause);
        }
    }

    /** A call from the agent, which must get one answer. */
    final class Call {
        final int instance;
        final String method;
        final Input arguments;
        private final int id;

        private Call(int id, int instance, Input frame) {
            this.id = id;
            this.instance = instance;
            this.method = frame.text();
            this.arguments = frame;
        }

        void reply(Output result) {
            send(REPLY, id, instance, result);
        }

        void fail(Throwable thrown) {
            send(FAILURE, id, instance, new Output().thrown(thrown));
        }
    }

    private final DataInputStream in;
    private final OutputStream out;
    private final AtomicInteger lastCall = new AtomicInteger();
    private final Map<Integer, CompletableFuture<Input>> waiting = new ConcurrentHashMap<>();

    Link(InputStream in, OutputStream out) {
        this.in = new DataInputStream(new BufferedInputStream(in));
        this.out = out;
    }

    /** Returns when the agent has closed the stream. */
    void serve(Receiver receiver) {
        while (true) {
            byte[] bytes;
            try {
                bytes = new byte[in.readInt()];
                in.readFully(bytes);
            } catch (IOException closed) {
                return;
            }
            Input frame = new Input(bytes);
            int kind = frame.tag();
            int id = frame.number();
            int instance = frame.number();
            if (kind == CALL) {
                receiver.receive(new Call(id, instance, frame));
            } else if (kind == REPLY) {
                waiting.remove(id).complete(frame);
            } else {
                waiting.remove(id).completeExceptionally(new Refusal(frame.text()));
            }
        }
    }

    /**
     * Sends a request, which begins with the method's name, and waits for the answer. An interrupt does not end the
     * wait, since the caller could then not know what the agent has done.
     */
    Input call(int instance, Output request) {
        int id = lastCall.incrementAndGet();
        CompletableFuture<Input> answer = new CompletableFuture<>();
        waiting.put(id, answer);
        Work.pause();
        boolean wasInterrupted = Thread.interrupted();
        try {
            send(CALL, id, instance, request);
            return answer.join();
        } catch (CompletionException refused) {
            throw new Refusal(refused.getCause().getMessage());
        } finally {
            Work.resume();
            if (wasInterrupted) {
                Thread.currentThread().interrupt();
            }
        }
    }

    /** output.rs reads the record. */
    void log(Output record) {
        send(LOG, 0, 0, record);
    }

    /** Tells the agent that the JVM is shutting down, and why. */
    void announceEnd(String cause) {
        send(END, 0, 0, new Output().text(cause));
    }

    private synchronized void send(int kind, int id, int instance, Output message) {
        try {
            message.writeFrame(kind, id, instance, out);
        } catch (IOException closed) {
            Runtime.getRuntime().halt(0);
        }
    }
}
