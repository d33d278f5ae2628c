package flumen.host;

/** A user's object behind one extension point. The constructor makes and configures it, and starts nothing. */
interface Component {
    void start() throws Exception;

    /** Serves a call that only this extension point has. Calls may come on several threads. */
    void handle(String method, Input arguments, Output result) throws Exception;

    /** Follows every start, also one that threw. */
    void stop() throws Exception;
}
