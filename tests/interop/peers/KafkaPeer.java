import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeSet;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import kafka.server.BrokerServer;
import kafka.server.ControllerServer;
import kafka.server.KafkaConfig;
import kafka.server.KafkaRaftServer;
import kafka.tools.StorageTool;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitionReassignment;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.common.ElectionType;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.TopicPartitionInfo;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.quota.ClientQuotaAlteration;
import org.apache.kafka.common.quota.ClientQuotaEntity;
import org.apache.kafka.common.utils.Time;
import org.apache.kafka.common.utils.Utils;
import scala.Option;

/**
 * A controller and three real brokers, from the files 0.properties to 3.properties.
 *
 * <p>Each connection to the control port carries one command, with a tab before each argument, and
 * gets "ok" and the answer once every running broker knows of the change.
 */
public final class KafkaPeer {
    private static final String CLUSTER_ID = "ThreeBrokersOnOneHostw";
    private static final int CONTROLLER = 0;
    private static final List<Integer> BROKERS = List.of(1, 2, 3);
    private static final Map<Integer, KafkaRaftServer> RUNNING = new ConcurrentHashMap<>();
    private static Admin admin;

    /** The argument is the brokers' addresses. */
    public static void main(String[] arguments) throws Exception {
        for (int node = CONTROLLER; node <= BROKERS.size(); node++) {
            String[] format = {"format", "--ignore-formatted", "-t", CLUSTER_ID, "-c", node + ".properties"};
            StorageTool.execute(format, System.out);
            start(node);
        }
        admin = Admin.create(Map.of("bootstrap.servers", arguments[0], "reconnect.backoff.max.ms", "100"));
        try (var control = new ServerSocket(0, 8, InetAddress.getLoopbackAddress())) {
            System.out.println("READY " + control.getLocalPort());
            while (true) {
                Socket socket = control.accept();
                new Thread(() -> answer(socket)).start();
            }
        }
    }

    private static void answer(Socket socket) {
        try (socket; var out = new PrintStream(socket.getOutputStream(), false, StandardCharsets.UTF_8)) {
            var in = new BufferedReader(new InputStreamReader(socket.getInputStream(), StandardCharsets.UTF_8));
            try {
                String answer = run(in.readLine().split("\t", -1));
                awaitMetadata();
                out.print("ok\n" + answer);
            } catch (Exception failure) {
                failure.printStackTrace(out);
            }
        } catch (IOException failure) {
            failure.printStackTrace();
        }
    }

    private static String run(String[] words) throws Exception {
        switch (words[0]) {
            case "start" -> start(Integer.parseInt(words[1]));
            case "stop" -> RUNNING.remove(Integer.parseInt(words[1])).shutdown();
            case "crash" -> crash(Integer.parseInt(words[1]));
            case "create" -> create(words[1], replicas(words[2]), settings(words, 3));
            case "grow" -> grow(words[1], replicas(words[2]));
            case "delete" -> admin.deleteTopics(List.of(words[1])).all().get();
            case "configure" -> configure(words[1], settings(words, 2));
            case "expire" -> {
                var partition = new TopicPartition(words[1], Integer.parseInt(words[2]));
                admin.deleteRecords(Map.of(partition, RecordsToDelete.beforeOffset(Long.parseLong(words[3])))).all().get();
            }
            case "move-leaders" -> moveLeaders(words[1]);
            case "quota" -> quota(words[1], words[2].isEmpty() ? null : Double.valueOf(words[2]));
            case "await-replicas" -> awaitReplicas();
            case "topics" -> {
                return String.join("\n", new TreeSet<>(admin.listTopics().names().get()));
            }
            case "leaders" -> {
                return String.join("\n", partitions(words[1]).stream().map(one -> "" + leader(one)).toList());
            }
            case "members" -> {
                var group = admin.describeConsumerGroups(List.of(words[1])).all().get().get(words[1]);
                return String.join("\n", group.members().stream()
                        .map(member -> member.clientId() + "\t" + member.assignment().topicPartitions().size()).toList());
            }
            default -> throw new IllegalArgumentException(words[0]);
        }
        return "";
    }

    private static void start(int node) throws IOException {
        var server = new KafkaRaftServer(KafkaConfig.fromProps(Utils.loadProps(node + ".properties"), false), Time.SYSTEM);
        server.startup();
        RUNNING.put(node, server);
    }

    /** The controller is not told, and requests under way get no answer. */
    private static void crash(int node) throws Exception {
        KafkaRaftServer server = RUNNING.remove(node);
        BrokerServer broker = part(server, "broker", BrokerServer.class);
        broker.lifecycleManager().beginShutdown();
        broker.socketServer().stopProcessingRequests();
        server.shutdown();
    }

    private static void create(String topic, List<List<Integer>> replicas, Map<String, String> settings) throws Exception {
        var assignment = new HashMap<Integer, List<Integer>>();
        for (List<Integer> brokers : replicas) {
            assignment.put(assignment.size(), brokers);
        }
        admin.createTopics(List.of(new NewTopic(topic, assignment).configs(settings))).all().get();
    }

    private static void grow(String topic, List<List<Integer>> added) throws Exception {
        var partitions = NewPartitions.increaseTo(partitions(topic).size() + added.size(), added);
        admin.createPartitions(Map.of(topic, partitions)).all().get();
    }

    private static void configure(String topic, Map<String, String> settings) throws Exception {
        var changes = new ArrayList<AlterConfigOp>();
        settings.forEach((key, value) -> changes.add(new AlterConfigOp(new ConfigEntry(key, value), AlterConfigOp.OpType.SET)));
        admin.incrementalAlterConfigs(Map.of(new ConfigResource(ConfigResource.Type.TOPIC, topic), changes)).all().get();
    }

    /** Hands each partition to another replica that is in sync, as an operator does. */
    private static void moveLeaders(String topic) throws Exception {
        var orders = new HashMap<TopicPartition, Optional<NewPartitionReassignment>>();
        for (TopicPartitionInfo partition : partitions(topic)) {
            var replicas = new ArrayList<>(partition.replicas().stream().map(Node::id).toList());
            for (int turn = 0; turn < replicas.size(); turn++) {
                Collections.rotate(replicas, -1);
                int first = replicas.get(0);
                if (first != leader(partition) && partition.isr().stream().anyMatch(node -> node.id() == first)) {
                    orders.put(new TopicPartition(topic, partition.partition()), Optional.of(new NewPartitionReassignment(replicas)));
                    break;
                }
            }
        }
        admin.alterPartitionReassignments(orders).all().get();
        admin.electLeaders(ElectionType.PREFERRED, orders.keySet()).partitions().get();
    }

    private static void quota(String clientId, Double bytesPerSecond) throws Exception {
        var client = new ClientQuotaEntity(Map.of(ClientQuotaEntity.CLIENT_ID, clientId));
        var change = new ClientQuotaAlteration.Op("producer_byte_rate", bytesPerSecond);
        admin.alterClientQuotas(List.of(new ClientQuotaAlteration(client, List.of(change)))).all().get();
    }

    private static void awaitReplicas() throws Exception {
        BrokerServer broker = part(RUNNING.get(BROKERS.get(0)), "broker", BrokerServer.class);
        await(() -> broker.metadataCache().currentImage().topics().topicsById().values().stream()
                .flatMap(topic -> topic.partitions().values().stream())
                .allMatch(partition -> partition.leader >= 0 && partition.isr.length == partition.replicas.length));
    }

    private static void awaitMetadata() throws Exception {
        ControllerServer controller = part(RUNNING.get(CONTROLLER), "controller", ControllerServer.class);
        long last = controller.sharedServer().raftManager().replicatedLog().endOffset().offset() - 1;
        for (int node : BROKERS) {
            await(() -> {
                KafkaRaftServer server = RUNNING.get(node);
                return server == null || part(server, "broker", BrokerServer.class).sharedServer().loader().lastAppliedOffset() >= last;
            });
        }
    }

    private static void await(Callable<Boolean> condition) throws Exception {
        while (!condition.call()) {
            Thread.sleep(10);
        }
    }

    /** The server has no accessors for its broker and its controller. */
    private static <T> T part(KafkaRaftServer server, String name, Class<T> type) throws ReflectiveOperationException {
        var field = KafkaRaftServer.class.getDeclaredField(name);
        field.setAccessible(true);
        return type.cast(((Option<?>) field.get(server)).get());
    }

    private static List<TopicPartitionInfo> partitions(String topic) throws ExecutionException, InterruptedException {
        return admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic).partitions();
    }

    private static int leader(TopicPartitionInfo partition) {
        return partition.leader() == null ? -1 : partition.leader().id();
    }

    /** "12 23" is two partitions, the first on the brokers 1 and 2. */
    private static List<List<Integer>> replicas(String text) {
        return Arrays.stream(text.split(" ")).map(brokers -> brokers.chars().map(digit -> digit - '0').boxed().toList()).toList();
    }

    private static Map<String, String> settings(String[] words, int first) {
        var settings = new HashMap<String, String>();
        for (String word : Arrays.copyOfRange(words, first, words.length)) {
            String[] pair = word.split("=", 2);
            settings.put(pair[0], pair[1]);
        }
        return settings;
    }
}
