import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.PrintStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import java.util.zip.CRC32C;
import java.util.zip.CheckedOutputStream;
import org.apache.avro.file.DataFileStream;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.crypto.key.KeyProvider;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.datanode.DataNodeFaultInjector;
import org.apache.hadoop.hdfs.server.namenode.ha.HATestUtil;
import org.apache.hadoop.io.SequenceFile;
import org.apache.hadoop.io.Writable;
import org.apache.hadoop.io.compress.CompressionCodec;
import org.apache.hadoop.io.compress.CompressionCodecFactory;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.thirdparty.com.google.common.util.concurrent.Uninterruptibles;
import org.apache.hadoop.util.ReflectionUtils;
import org.apache.nifi.util.FlowFilePackagerV3;

/**
 * Real NameNodes and DataNodes, Hadoop's own readers, and NiFi's FlowFile packager.
 *
 * <p>The argument "ha" makes two NameNodes, "secure" two with Kerberos, and "datanodes=N" more than
 * one DataNode. Any other KEY=VALUE is a setting of the cluster. Each connection to the control port
 * carries one command, with a tab before each argument, and gets "ok" and the answer.
 */
public final class HadoopPeer {
    private static final Configuration CONF = new Configuration();
    /** The port of each DataNode, by its number. The cluster's own order changes at each restart. */
    private static final List<Integer> DATA_PORTS = new ArrayList<>();
    private static final Map<Integer, MiniDFSCluster.DataNodeProperties> STOPPED = new HashMap<>();
    private static MiniDFSCluster cluster;
    private static DistributedFileSystem hdfs;
    private static boolean hasStandby;
    private static int active;
    private static volatile ThreadGroup frozen;

    public static void main(String[] arguments) throws Exception {
        boolean secure = List.of(arguments).contains("secure");
        hasStandby = secure || List.of(arguments).contains("ha");
        CONF.set("dfs.heartbeat.interval", "1");
        CONF.set("io.compression.codecs", "io.airlift.compress.lzo.LzoCodec,io.airlift.compress.lzo.LzopCodec");
        CONF.set("dfs.client.failover.sleep.base.millis", "50");
        CONF.set("dfs.namenode.redundancy.considerLoad", "false");
        DataNodeFaultInjector.set(new HangingDisk());
        var builder = new MiniDFSCluster.Builder(CONF, new File("cluster").getAbsoluteFile());
        if (secure) {
            useKerberos();
        }
        for (String argument : arguments) {
            String[] pair = argument.split("=", 2);
            if (pair.length == 2) {
                CONF.set(pair[0], pair[1]);
            }
        }
        if (hasStandby) {
            builder.nnTopology(MiniDFSNNTopology.simpleHATopology());
        }
        cluster = builder.numDataNodes(CONF.getInt("datanodes", 1)).build();
        cluster.waitActive();
        cluster.getDataNodes().forEach(node -> DATA_PORTS.add(node.getXferPort()));
        String ports = "" + cluster.getNameNodePort(0);
        if (hasStandby) {
            cluster.transitionToActive(0);
            ports += " " + cluster.getNameNodePort(1);
        }
        hdfs = hasStandby ? HATestUtil.configureFailoverFs(cluster, CONF) : cluster.getFileSystem();
        hdfs.setPermission(new Path("/"), new FsPermission((short) 0777));
        try (var control = new ServerSocket(0, 8, InetAddress.getLoopbackAddress())) {
            System.out.println("READY " + control.getLocalPort() + " " + ports);
            while (true) {
                try (Socket socket = control.accept()) {
                    answer(socket);
                }
            }
        }
    }

    private static void useKerberos() {
        CONF.set("hadoop.security.authentication", "kerberos");
        for (String role : new String[] {"dfs.namenode", "dfs.datanode"}) {
            CONF.set(role + ".kerberos.principal", "flume/localhost@FLUMEN.TEST");
            CONF.set(role + ".keytab.file", new File("flume.keytab").getAbsolutePath());
        }
        CONF.set("dfs.block.access.token.enable", "true");
        CONF.set("dfs.data.transfer.protection", "privacy");
        CONF.set("dfs.encrypt.data.transfer.cipher.suites", "AES/CTR/NoPadding");
        CONF.set("hadoop.rpc.protection", "privacy");
        CONF.set("ignore.secure.ports.for.testing", "true");
        CONF.set("hadoop.proxyuser.client.users", "etl");
        CONF.set("hadoop.proxyuser.client.hosts", "*");
        UserGroupInformation.setConfiguration(CONF);
    }

    private static void answer(Socket socket) throws IOException {
        var in = new BufferedReader(new InputStreamReader(socket.getInputStream(), StandardCharsets.UTF_8));
        var out = new PrintStream(socket.getOutputStream(), true, StandardCharsets.UTF_8);
        try {
            out.print("ok\n" + run(in.readLine().split("\t")));
        } catch (Exception failure) {
            failure.printStackTrace(out);
        }
    }

    private static String run(String[] words) throws Exception {
        switch (words[0]) {
            case "list" -> {
                var lines = new StringBuilder();
                for (var file : files(words[1]).entrySet()) {
                    FileStatus status = file.getValue();
                    lines.append(String.join("\t", file.getKey(), status.getOwner(), status.getPermission() + "\n"));
                }
                return lines.toString();
            }
            case "export" -> {
                for (var file : files(words[1]).entrySet()) {
                    var copy = new File(words[2], file.getKey());
                    copy.getParentFile().mkdirs();
                    try (var out = new FileOutputStream(copy)) {
                        decode(file.getValue().getPath(), out);
                    } catch (IOException | RuntimeException failure) {
                        throw new IOException("cannot read " + file.getKey(), failure);
                    }
                }
            }
            case "checksum" -> {
                var out = new CheckedOutputStream(OutputStream.nullOutputStream(), new CRC32C());
                decode(new Path(words[1]), out);
                return "" + out.getChecksum().getValue();
            }
            case "get" -> hdfs.copyToLocalFile(false, new Path(words[1]), new Path(words[2]), true);
            case "put" -> hdfs.copyFromLocalFile(new Path(words[1]), new Path(words[2]));
            case "delete" -> hdfs.delete(new Path(words[1]), true);
            case "down" -> {
                stopDataNode(0);
                cluster.shutdownNameNode(0);
            }
            case "up" -> {
                restartNameNode(0);
                startDataNode(0);
                cluster.waitActive();
            }
            case "stop-datanode" -> stopDataNode(Integer.parseInt(words[1]));
            case "start-datanode" -> startDataNode(Integer.parseInt(words[1]));
            case "stop-namenode" -> cluster.shutdownNameNode(Integer.parseInt(words[1]));
            case "restart-namenode" -> restartNameNode(Integer.parseInt(words[1]));
            case "failover" -> {
                if (cluster.getNameNode(active) != null) {
                    cluster.transitionToStandby(active);
                }
                active = 1 - active;
                cluster.transitionToActive(active);
            }
            case "active" -> {
                return "" + active;
            }
            case "data-port" -> {
                return "" + DATA_PORTS.get(Integer.parseInt(words[1]));
            }
            case "freeze" -> frozen = threadsOf(cluster.getDataNodes().get(indexOf(Integer.parseInt(words[1]))));
            case "thaw" -> frozen = null;
            case "last-block" -> {
                return lastBlock(words[1]);
            }
            case "blocks-allocated" -> {
                var ids = cluster.getNamesystem(active).getBlockManager().getBlockIdManager();
                return "" + ids.getLastAllocatedContiguousBlockId();
            }
            case "lease-limit" -> cluster.setLeasePeriod(Long.parseLong(words[1]), Long.parseLong(words[1]));
            case "erasure-code" -> {
                hdfs.enableErasureCodingPolicy(words[2]);
                hdfs.mkdirs(new Path(words[1]));
                hdfs.setErasureCodingPolicy(new Path(words[1]), words[2]);
            }
            case "encrypt" -> {
                var keys = cluster.getNamesystem(active).getProvider();
                keys.createKey("key", KeyProvider.options(CONF));
                keys.flush();
                hdfs.mkdirs(new Path(words[1]));
                hdfs.createEncryptionZone(new Path(words[1]), "key");
            }
            case "pack" -> pack(words);
            default -> throw new IllegalArgumentException(words[0]);
        }
        return "";
    }

    /** The NameNodes are not told, and go on handing the node out. */
    private static void stopDataNode(int number) {
        if (!STOPPED.containsKey(number)) {
            STOPPED.put(number, cluster.stopDataNode(indexOf(number)));
        }
    }

    private static int indexOf(int number) {
        return cluster.getDataNodes().stream().map(DataNode::getXferPort).toList().indexOf(DATA_PORTS.get(number));
    }

    /** Those that take blocks. */
    private static ThreadGroup threadsOf(DataNode node) throws ReflectiveOperationException {
        var field = DataNode.class.getDeclaredField("threadGroup");
        field.setAccessible(true);
        return (ThreadGroup) field.get(node);
    }

    /** A frozen node still answers, but its writes hang, and no interrupt ends them. */
    private static final class HangingDisk extends DataNodeFaultInjector {
        @Override
        public void delayWriteToDisk() {
            while (Thread.currentThread().getThreadGroup() == frozen) {
                Uninterruptibles.sleepUninterruptibly(50, TimeUnit.MILLISECONDS);
            }
        }
    }

    /** Its generation, and then the numbers of its DataNodes, in the order of the pipeline while it is open. */
    private static String lastBlock(String path) throws IOException {
        var file = cluster.getNamesystem(active).getFSDirectory().getINode(path).asFile();
        var block = file.getLastBlock();
        var words = new StringBuilder("" + block.getGenerationStamp());
        var storages = cluster.getNamesystem(active).getBlockManager().getStorages(block);
        if (!block.isComplete()) {
            storages = block.getUnderConstructionFeature().getExpectedStorageLocations();
        }
        for (var storage : storages) {
            words.append(" ").append(DATA_PORTS.indexOf(storage.getDatanodeDescriptor().getXferPort()));
        }
        return words.toString();
    }

    private static void startDataNode(int number) throws Exception {
        if (STOPPED.containsKey(number)) {
            cluster.restartDataNode(STOPPED.remove(number), true);
            DataNode node = cluster.getDataNodes().get(cluster.getDataNodes().size() - 1);
            while (!node.isDatanodeFullyStarted()) {
                Thread.sleep(50);
            }
        }
    }

    /** It comes back in the role that it had. */
    private static void restartNameNode(int number) throws IOException {
        cluster.restartNameNode(number, false);
        if (hasStandby && number == active) {
            cluster.transitionToActive(number);
        }
    }

    /** Adds a FlowFile to a stream: the stream's file, the content, and then attributes as KEY=VALUE. */
    private static void pack(String[] words) throws IOException {
        Map<String, String> attributes = new HashMap<>();
        for (int index = 3; index < words.length; index++) {
            String[] pair = words[index].split("=", 2);
            attributes.put(pair[0], pair[1]);
        }
        byte[] content = words[2].getBytes(StandardCharsets.UTF_8);
        try (var out = new FileOutputStream(words[1], true)) {
            new FlowFilePackagerV3().packageFlowFile(new ByteArrayInputStream(content), out, attributes, content.length);
        }
    }

    private static FileSystem fileSystemOf(Path path) throws IOException {
        return "file".equals(path.toUri().getScheme()) ? FileSystem.getLocal(CONF) : hdfs;
    }

    /** By their paths below the directory. */
    private static Map<String, FileStatus> files(String directory) throws IOException {
        Map<String, FileStatus> files = new TreeMap<>();
        var root = new Path(directory);
        if (fileSystemOf(root).exists(root)) {
            collect(root, "", files);
        }
        return files;
    }

    private static void collect(Path directory, String prefix, Map<String, FileStatus> files) throws IOException {
        for (FileStatus status : fileSystemOf(directory).listStatus(directory)) {
            String name = prefix + status.getPath().getName();
            if (status.isDirectory()) {
                collect(status.getPath(), name + "/", files);
            } else {
                files.put(name, status);
            }
        }
    }

    /** Writes a stream's bytes, or else a line for the container and one for each record. */
    private static void decode(Path path, OutputStream out) throws IOException {
        FileSystem fileSystem = fileSystemOf(path);
        String magic;
        try (InputStream in = fileSystem.open(path)) {
            magic = new String(in.readNBytes(3), StandardCharsets.ISO_8859_1);
        }
        var lines = new PrintStream(out, true, StandardCharsets.UTF_8);
        if (magic.equals("SEQ")) {
            try (var reader = new SequenceFile.Reader(fileSystem.getConf(), SequenceFile.Reader.file(path))) {
                CompressionCodec codec = reader.getCompressionCodec();
                lines.println(String.join(" ", reader.getKeyClassName(), reader.getValueClassName(),
                        "" + reader.getCompressionType(), codec == null ? "" : codec.getClass().getName()));
                var key = (Writable) ReflectionUtils.newInstance(reader.getKeyClass(), CONF);
                var value = (Writable) ReflectionUtils.newInstance(reader.getValueClass(), CONF);
                while (reader.next(key, value)) {
                    lines.println(key + "\t" + value);
                }
            }
        } else if (magic.equals("Obj")) {
            try (var records = new DataFileStream<>(fileSystem.open(path), new GenericDatumReader<Object>())) {
                lines.println(records.getSchema() + " " + records.getMetaString("avro.codec"));
                records.forEach(lines::println);
            }
        } else {
            CompressionCodec codec = new CompressionCodecFactory(CONF).getCodec(path);
            try (InputStream in = codec == null ? fileSystem.open(path) : codec.createInputStream(fileSystem.open(path))) {
                in.transferTo(out);
            }
        }
    }
}
