package flumen.host;

import java.io.ByteArrayOutputStream;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;

/**
 * System.out or System.err, which go to the log line by line.
 *
 * <p>The records of log4j 2 come this way too, since the host is compiled without it. log_settings.rs has it print a
 * mark, the level, the logger, the message and an end byte.
 */
final class Printed extends OutputStream {
    private static final byte[] RECORD_MARK = "\u007flog4j ".getBytes(StandardCharsets.UTF_8);
    private static final byte RECORD_END = 0x7f;

    private final int level;
    private final ByteArrayOutputStream line = new ByteArrayOutputStream();
    private Owner lineOwner = Owner.NOBODY;

    /** A long one comes in several writes, between which other threads may print. */
    private final ByteArrayOutputStream record = new ByteArrayOutputStream();

    private Thread recordWriter;

    Printed(int level) {
        this.level = level;
    }

    @Override
    public void write(int value) {
        write(new byte[] {(byte) value}, 0, 1);
    }

    @Override
    public synchronized void write(byte[] bytes, int start, int length) {
        int end = start + length;
        ByteBuffer head = ByteBuffer.wrap(bytes, start, Math.min(length, RECORD_MARK.length));
        if (head.equals(ByteBuffer.wrap(RECORD_MARK))) {
            recordWriter = Thread.currentThread();
            record.reset();
            addToRecord(bytes, start + RECORD_MARK.length, end);
        } else if (recordWriter == Thread.currentThread()) {
            addToRecord(bytes, start, end);
        } else {
            addToLines(bytes, start, end);
        }
    }

    synchronized void endLine() {
        if (line.size() > 0) {
            Log.write(lineOwner, level, "", takeText(line), null);
        }
    }

    private void addToLines(byte[] bytes, int start, int end) {
        if (lineOwner != Owner.current()) {
            endLine();
            lineOwner = Owner.current();
        }
        int lineStart = start;
        for (int index = start; index < end; index++) {
            if (bytes[index] == '\n') {
                append(line, bytes, lineStart, index);
                endLine();
                lineStart = index + 1;
            }
        }
        append(line, bytes, lineStart, end);
    }

    private void addToRecord(byte[] bytes, int start, int end) {
        boolean isLast = end > start && bytes[end - 1] == RECORD_END;
        append(record, bytes, start, isLast ? end - 1 : end);
        if (isLast) {
            recordWriter = null;
            String[] fields = takeText(record).split(" ", 3);
            if (fields.length == 3) {
                Log.write(Owner.current(), Log.levelNamed(fields[0]), fields[1], fields[2], null);
            }
        }
    }

    /** Leaves out what is past the limit. */
    private static void append(ByteArrayOutputStream text, byte[] bytes, int start, int end) {
        text.write(bytes, start, Math.min(end - start, Log.MAX_RECORD_CHARS - text.size()));
    }

    private static String takeText(ByteArrayOutputStream bytes) {
        String text = new String(bytes.toByteArray(), StandardCharsets.UTF_8);
        bytes.reset();
        return text;
    }
}
