package flumen.host;

import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import org.apache.flume.serialization.EventSerializer;

/** Runs a serializer for each open file of one sink. As in Flume, one call runs at a time, for they share statics. */
final class HostedSerializer implements Component {
    private final Definition definition;
    private final Map<Integer, SerializedFile> files = new HashMap<>();
    private final HoldBackTrial holdBackTrial;

    HostedSerializer(Definition definition, Input extra) throws Exception {
        this.definition = definition;
        holdBackTrial = new HoldBackTrial(definition);
        if (extra.isAtEnd()) {
            // It is only being checked, and only building one shows whether it takes its settings.
            new SerializedFile(definition).end();
        } else {
            definition.newObject(EventSerializer.Builder.class);
        }
    }

    @Override
    public void start() {}

    @Override
    public synchronized void handle(String method, Input arguments, Output result) throws Exception {
        int number = arguments.number();
        boolean mayHoldBack = arguments.flag();
        if (method.equals("write")) {
            if (!files.containsKey(number)) {
                files.put(number, new SerializedFile(definition));
            }
            new SerializedPiece(definition, files.get(number), arguments, mayHoldBack).write(holdBackTrial, result);
            return;
        }
        SerializedFile file = files.remove(number);
        if (arguments.flag()) {
            // The last write failed. Its events come again, so the ending must not bring a part of them.
            file.flush();
            file.take();
        }
        byte[] ending = file.end();
        result.bytes(ending).flag(mayHoldBack && hasEvents(ending));
    }

    @Override
    public void stop() {}

    /** Whether the last bytes of a file are more than the trailer that an empty file has too. */
    private boolean hasEvents(byte[] ending) throws Exception {
        if (ending.length == 0) {
            return false;
        }
        SerializedFile empty = new SerializedFile(definition);
        empty.flush();
        empty.take();
        return !Arrays.equals(ending, empty.end());
    }
}
