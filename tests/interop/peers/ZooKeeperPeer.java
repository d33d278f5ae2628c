import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import kafka.server.KafkaConfig;
import kafka.server.KafkaServer;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;
import org.apache.kafka.common.utils.Time;
import org.apache.kafka.common.utils.Utils;
import org.apache.zookeeper.server.ServerCnxnFactory;
import org.apache.zookeeper.server.ZooKeeperServer;
import scala.Option;

/**
 * A real ZooKeeper, and a real broker that keeps its state there, from the file server.properties.
 *
 * <p>Each connection to the control port carries one command, with a blank before each argument, and
 * gets "ok" once it is done.
 */
public final class ZooKeeperPeer {
    private static KafkaServer broker;
    private static Admin admin;

    /** The arguments are ZooKeeper's port and the broker's plaintext address. */
    public static void main(String[] arguments) throws Exception {
        var loopback = InetAddress.getLoopbackAddress();
        var data = new File("zookeeper");
        var address = new InetSocketAddress(loopback, Integer.parseInt(arguments[0]));
        ServerCnxnFactory.createFactory(address, 0).startup(new ZooKeeperServer(data, data, 3000));
        var settings = KafkaConfig.fromProps(Utils.loadProps("server.properties"), false);
        broker = new KafkaServer(settings, Time.SYSTEM, Option.empty(), false);
        broker.startup();
        admin = Admin.create(Map.of("bootstrap.servers", arguments[1]));
        try (var control = new ServerSocket(0, 8, loopback)) {
            System.out.println("READY " + control.getLocalPort());
            while (true) {
                answer(control.accept());
            }
        }
    }

    private static void answer(Socket socket) throws IOException {
        try (socket; var out = new PrintStream(socket.getOutputStream(), false, StandardCharsets.UTF_8)) {
            var in = new BufferedReader(new InputStreamReader(socket.getInputStream(), StandardCharsets.UTF_8));
            try {
                run(in.readLine().split(" "));
                out.print("ok");
            } catch (Exception failure) {
                failure.printStackTrace(out);
            }
        }
    }

    private static void run(String[] words) throws Exception {
        switch (words[0]) {
            case "offset" -> {
                var partition = new TopicPartition(words[2], Integer.parseInt(words[3]));
                broker.zkClient().setOrCreateConsumerOffset(words[1], partition, Long.parseLong(words[4]));
            }
            case "reserve" -> {
                var topic = new ResourcePattern(ResourceType.TOPIC, words[1], PatternType.LITERAL);
                var entry = new AccessControlEntry("User:" + words[2], "*", AclOperation.ALL, AclPermissionType.ALLOW);
                admin.createAcls(List.of(new AclBinding(topic, entry))).all().get();
            }
            default -> throw new IllegalArgumentException(words[0]);
        }
    }
}
