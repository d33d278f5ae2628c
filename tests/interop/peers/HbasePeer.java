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
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.LocalHBaseCluster;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.zookeeper.server.ServerCnxnFactory;
import org.apache.zookeeper.server.ZooKeeperServer;

/**
 * A real HBase on local files: ZooKeeper, a master and one region server.
 *
 * <p>Each connection to the control port carries one command, with a blank before each argument, and
 * gets "ok" and the answer.
 */
public final class HbasePeer {
    private static Connection client;

    public static void main(String[] arguments) throws Exception {
        var loopback = InetAddress.getLoopbackAddress();
        var data = new File("zookeeper");
        var zooKeeper = ServerCnxnFactory.createFactory(new InetSocketAddress(loopback, 0), 0);
        // Long ticks keep the servers' sessions alive while a test has this process frozen.
        zooKeeper.startup(new ZooKeeperServer(data, data, 100_000));
        var settings = settings(zooKeeper.getLocalPort());
        new LocalHBaseCluster(settings, 1, 1).startup();
        client = ConnectionFactory.createConnection(settings);
        try (var control = new ServerSocket(0, 8, loopback)) {
            System.out.println("READY " + control.getLocalPort() + " " + zooKeeper.getLocalPort());
            while (true) {
                answer(control.accept());
            }
        }
    }

    private static Configuration settings(int zooKeeperPort) {
        var settings = HBaseConfiguration.create();
        settings.set("hbase.rootdir", new File("hbase").toURI().toString());
        settings.set("hbase.tmp.dir", new File("tmp").getAbsolutePath());
        settings.set("hbase.zookeeper.quorum", "127.0.0.1");
        settings.setInt("hbase.zookeeper.property.clientPort", zooKeeperPort);
        // Local files cannot be synced in the way that HBase asks for.
        settings.set("hbase.unsafe.stream.capability.enforce", "false");
        settings.set("hbase.wal.provider", "filesystem");
        for (String server : new String[] {"master", "regionserver"}) {
            settings.set("hbase." + server + ".ipc.address", "127.0.0.1");
            settings.set("hbase." + server + ".port", "0");
            settings.set("hbase." + server + ".info.port", "-1");
        }
        settings.set("hbase.master.hostname", "localhost");
        settings.set("hbase.unsafe.regionserver.hostname", "localhost");
        settings.set("hbase.master.wait.on.regionservers.mintostart", "1");
        settings.set("hbase.master.wait.on.regionservers.maxtostart", "1");
        settings.set("hbase.client.pause", "20");
        settings.set("hbase.client.retries.number", "100");
        return settings;
    }

    private static void answer(Socket socket) throws IOException {
        try (socket; var out = new PrintStream(socket.getOutputStream(), false, StandardCharsets.UTF_8)) {
            var in = new BufferedReader(new InputStreamReader(socket.getInputStream(), StandardCharsets.UTF_8));
            try {
                out.print("ok\n" + run(in.readLine().split(" ")));
            } catch (Exception failure) {
                failure.printStackTrace(out);
            }
        }
    }

    private static String run(String[] words) throws Exception {
        switch (words[0]) {
            case "create" -> create(TableName.valueOf(words[1]), words[2]);
            case "scan" -> {
                return scan(TableName.valueOf(words[1]));
            }
            default -> throw new IllegalArgumentException(words[0]);
        }
        return "";
    }

    private static void create(TableName name, String family) throws IOException {
        var table = TableDescriptorBuilder.newBuilder(name).setColumnFamily(ColumnFamilyDescriptorBuilder.of(family));
        try (var admin = client.getAdmin()) {
            admin.createTable(table.build());
        }
    }

    /** A line for each cell: its row, its column and its value. */
    private static String scan(TableName name) throws IOException {
        var lines = new StringBuilder();
        try (var table = client.getTable(name); var rows = table.getScanner(new Scan())) {
            for (Result row : rows) {
                for (Cell cell : row.rawCells()) {
                    lines.append(Bytes.toStringBinary(row.getRow())).append(' ');
                    lines.append(Bytes.toStringBinary(CellUtil.cloneQualifier(cell))).append(' ');
                    lines.append(Bytes.toStringBinary(CellUtil.cloneValue(cell))).append('\n');
                }
            }
        }
        return lines.toString();
    }
}
