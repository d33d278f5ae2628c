package flumen.host;

import java.util.concurrent.TimeUnit;

/** How much one component may still log. */
final class Allowance {
    static final int LINES_A_SECOND = 10;
    private static final int LINES_AT_ONCE = 1000;
    /** A longer line counts as several. */
    private static final int LINE_CHARS = 250;

    private static final long REPORT_NANOS = TimeUnit.SECONDS.toNanos(10);

    final String label;
    private double lines = LINES_AT_ONCE;
    private long refilledAt = System.nanoTime();
    private long leftOut;
    private long reportedAt = refilledAt - REPORT_NANOS;

    Allowance(String label) {
        this.label = label;
    }

    /** Counts the message as left out if there is no room for it. */
    synchronized boolean admits() {
        long now = System.nanoTime();
        lines = Math.min(LINES_AT_ONCE, lines + (now - refilledAt) / 1e9 * LINES_A_SECOND);
        refilledAt = now;
        if (lines < 1) {
            leftOut++;
        }
        return lines >= 1;
    }

    /** It may go into debt, so that a stack trace is never cut. */
    synchronized void spendOn(String text) {
        lines -= Math.max(text.length() / LINE_CHARS, text.split("\n").length);
    }

    /** How many messages were left out, or 0 if that was told a short while ago. */
    synchronized long takeLeftOut() {
        if (leftOut == 0 || System.nanoTime() - reportedAt < REPORT_NANOS) {
            return 0;
        }
        reportedAt = System.nanoTime();
        long count = leftOut;
        leftOut = 0;
        return count;
    }
}
