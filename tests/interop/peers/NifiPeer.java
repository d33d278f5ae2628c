import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import org.apache.nifi.components.PropertyDescriptor;
import org.apache.nifi.processor.Processor;
import org.apache.nifi.processor.Relationship;
import org.apache.nifi.util.MockFlowFile;
import org.apache.nifi.util.TestRunner;
import org.apache.nifi.util.TestRunners;

/**
 * Runs one of NiFi's standard processors for each connection, and prints READY with its port.
 *
 * <p>An order and its answer are lines of a keyword and words in hexadecimal. An order has `processor NAME`, then
 * `property NAME VALUE` as NiFi's dialog shows them, then `flowfile CONTENT` with its `attribute NAME VALUE` lines.
 * The answer has `flowfile CONTENT RELATIONSHIP` with its attributes, or `error TEXT`.
 */
public class NifiPeer {
    private static final HexFormat HEX = HexFormat.of();

    private record Input(byte[] content, Map<String, String> attributes) {}

    public static void main(String[] arguments) throws IOException {
        try (ServerSocket server = new ServerSocket(0, 50, InetAddress.getLoopbackAddress())) {
            System.out.println("READY " + server.getLocalPort());
            while (true) {
                try (Socket socket = server.accept()) {
                    String order = new String(socket.getInputStream().readAllBytes(), UTF_8);
                    socket.getOutputStream().write(answer(order).getBytes(UTF_8));
                }
            }
        }
    }

    private static String answer(String order) {
        try {
            return run(order);
        } catch (ReflectiveOperationException | RuntimeException | AssertionError error) {
            return "error " + hex(error.toString()) + "\n";
        }
    }

    private static String run(String order) throws ReflectiveOperationException {
        TestRunner runner = null;
        List<Input> inputs = new ArrayList<>();
        for (String line : order.lines().toList()) {
            String[] words = line.split(" ", -1);
            switch (words[0]) {
                case "processor" -> runner = TestRunners.newTestRunner(processor(text(words[1])));
                case "property" -> set(runner, text(words[1]), text(words[2]));
                case "flowfile" -> inputs.add(new Input(HEX.parseHex(words[1]), new HashMap<>()));
                case "attribute" -> inputs.get(inputs.size() - 1).attributes().put(text(words[1]), text(words[2]));
                default -> throw new IllegalArgumentException(words[0]);
            }
        }
        for (Input input : inputs) {
            runner.enqueue(input.content(), input.attributes());
        }
        runner.run();

        StringBuilder answer = new StringBuilder();
        for (Relationship relationship : new TreeSet<>(runner.getProcessor().getRelationships())) {
            for (MockFlowFile flowFile : runner.getFlowFilesForRelationship(relationship)) {
                answer.append("flowfile %s %s\n".formatted(HEX.formatHex(flowFile.toByteArray()), hex(relationship.getName())));
                for (Map.Entry<String, String> attribute : flowFile.getAttributes().entrySet()) {
                    answer.append("attribute %s %s\n".formatted(hex(attribute.getKey()), hex(String.valueOf(attribute.getValue()))));
                }
            }
        }
        return answer.toString();
    }

    private static Processor processor(String name) throws ReflectiveOperationException {
        Class<?> type = Class.forName("org.apache.nifi.processors.standard." + name);
        return (Processor) type.getConstructor().newInstance();
    }

    /** A name that the processor does not show is an added property. */
    private static void set(TestRunner runner, String name, String value) {
        for (PropertyDescriptor property : runner.getProcessor().getPropertyDescriptors()) {
            if (property.getDisplayName().equals(name)) {
                runner.setProperty(property, value);
                return;
            }
        }
        runner.setProperty(name, value);
    }

    private static String text(String hex) {
        return new String(HEX.parseHex(hex), UTF_8);
    }

    private static String hex(String text) {
        return HEX.formatHex(text.getBytes(UTF_8));
    }
}
