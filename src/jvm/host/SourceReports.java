package flumen.host;

/** Tells the agent how a source is doing. source/java/run.rs is the other side. */
final class SourceReports {
    private final Definition definition;

    SourceReports(Definition definition) {
        this.definition = definition;
    }

    void started() {
        send(Output.calling("started"));
    }

    /** A poll has returned after one that threw. */
    void works() {
        send(Output.calling("works"));
    }

    /** It is polled again after so many milliseconds. */
    void pollFailed(Throwable thrown, long pause) {
        send(failure("poll failed", thrown).number((int) Math.min(pause, Integer.MAX_VALUE)));
    }

    /** A thread of its own has ended. It may have others. */
    void threadFailed(Throwable thrown) {
        send(failure("thread failed", thrown));
    }

    /** This instance is of no more use. */
    void failed(Throwable thrown) {
        send(failure("failed", thrown));
    }

    private static Output failure(String method, Throwable thrown) {
        Ending.haltIfOutOfMemory(thrown);
        return Output.calling(method).thrown(thrown);
    }

    private void send(Output report) {
        try {
            definition.callAgent(report);
        } catch (Link.Refusal stopped) {
            // Nobody watches a source that has stopped.
        }
    }
}
