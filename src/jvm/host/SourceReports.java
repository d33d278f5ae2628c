package flumen.host;

/** Tells the agent how a source is doing. source/java/run.rs is the other side. */
final class SourceReports {
    private final Definition definition;

    SourceReports(Definition definition) {
        this.definition = definition;
    }

    /** It has started, or works again. */
    void works() {
        send(Output.calling("works"));
    }

    /** It is polled again after so many milliseconds. */
    void pollFailed(Throwable thrown, long pause) {
        send(Output.calling("poll failed").thrown(thrown).number((int) Math.min(pause, Integer.MAX_VALUE)));
    }

    /** A thread of its own has ended. It may have others. */
    void threadFailed(Throwable thrown) {
        send(Output.calling("thread failed").thrown(thrown));
    }

    /** This instance is of no more use. */
    void failed(Throwable thrown) {
        send(Output.calling("failed").thrown(thrown));
    }

    private void send(Output report) {
        try {
            definition.callAgent(report);
        } catch (Link.Refusal stopped) {
            // Nobody watches a source that has stopped.
        }
    }
}
