package unruly;

import java.io.File;
import java.io.IOException;
import java.lang.reflect.Field;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.instrumentation.SourceCounter;
import org.apache.flume.interceptor.Interceptor;
import org.slf4j.LoggerFactory;

/**
 * Does what an event's body says, and passes the event. Harm is done only while a file of that name exists, which it
 * removes, so that the next try goes well.
 */
public final class Unruly implements Interceptor {
    private static final List<byte[]> HOARD = new ArrayList<>();

    private final Context context;

    private Unruly(Context context) {
        this.context = context;
    }

    @Override
    public void initialize() {
        System.out.println("started " + context.getString("name", ""));
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            touch("hook ran");
            if (new File("hook hangs").delete()) {
                spin();
            }
        }));
    }

    @Override
    public Event intercept(Event event) {
        String word = new String(event.getBody(), StandardCharsets.UTF_8);
        if (new File(word).delete()) {
            harm(word);
        } else if (word.equals("log")) {
            log();
        } else if (word.equals("flood")) {
            for (int line = 0; line < 50_000; line++) {
                System.out.println("chatter " + line);
            }
            LoggerFactory.getLogger("own").error("heard above the chatter");
        } else if (word.equals("count")) {
            SourceCounter counter = new Counter();
            counter.start();
            counter.addToEventAcceptedCount(1000);
        }
        return event;
    }

    @Override
    public List<Event> intercept(List<Event> events) {
        events.forEach(this::intercept);
        return events;
    }

    @Override
    public void close() {
        if (new File("close hangs").delete()) {
            spin();
        }
    }

    private void log() {
        System.out.println("printed " + context.getString("password") + " \u001b[2J " + new String("中".getBytes()));
        System.err.print("no line end");
        LoggerFactory.getLogger("own").debug("too detailed");
        LoggerFactory.getLogger("own").warn("through slf4j", new IllegalStateException("with a stack"));
        LoggerFactory.getLogger("audit").info("for its own file");
        java.util.logging.Logger.getLogger("jdk.own").severe("through the JDK");
        System.out.println("trust store " + System.getProperty("javax.net.ssl.trustStore"));
        new Thread(() -> Integer.parseInt("lost"), "helper").start();
        System.gc();
    }

    private static void harm(String word) {
        switch (word) {
            case "sleep":
                try {
                    Thread.sleep(Long.MAX_VALUE);
                } catch (InterruptedException expected) {
                    System.out.println("woken");
                }
                break;
            case "spin":
                spin();
                break;
            case "exit":
                System.exit(4);
                break;
            case "hoard":
                new Thread(Unruly::hoard).start();
                break;
            case "threads":
                throw new OutOfMemoryError("unable to create native thread");
            case "crash":
                crash();
                break;
            default:
                throw new IllegalArgumentException(word);
        }
    }

    /** No interrupt ends it. */
    private static void spin() {
        while (true) {
            try {
                Thread.sleep(1000);
            } catch (InterruptedException ignored) {
                System.out.println("not listening");
            }
        }
    }

    private static void hoard() {
        try {
            while (true) {
                HOARD.add(new byte[8 << 20]);
            }
        } catch (OutOfMemoryError swallowed) {
            HOARD.clear();
        }
    }

    /** Writes to the address 0. */
    private static void crash() {
        try {
            Class<?> unsafe = Class.forName("sun.misc.Unsafe");
            Field instance = unsafe.getDeclaredField("theUnsafe");
            instance.setAccessible(true);
            unsafe.getMethod("putAddress", long.class, long.class).invoke(instance.get(null), 0L, 0L);
        } catch (ReflectiveOperationException missing) {
            throw new IllegalStateException(missing);
        }
    }

    private static void touch(String file) {
        try {
            Files.write(Paths.get(file), new byte[0]);
        } catch (IOException failed) {
            throw new IllegalStateException(failed);
        }
    }

    public interface CounterMBean {
        String getType();

        long getEventAcceptedCount();

        long getRowsSeen();
    }

    public static final class Counter extends SourceCounter implements CounterMBean {
        Counter() {
            super("r1");
        }

        @Override
        public long getRowsSeen() {
            return 77;
        }
    }

    public static final class Builder implements Interceptor.Builder {
        private Context context;

        @Override
        public void configure(Context settings) {
            context = settings;
        }

        @Override
        public Interceptor build() {
            return new Unruly(context);
        }
    }
}
