package flumen.host;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Map;
import java.util.TreeMap;
import javax.management.JMException;
import javax.management.MBeanAttributeInfo;
import javax.management.MBeanServer;
import javax.management.MBeanServerFactory;
import javax.management.ObjectName;
import org.apache.flume.tools.VersionInfo;

/** What the agent shows of the JVM. watch.rs reads it. */
final class Figures {
    private Figures() {}

    static void introduce(Output result) {
        result.text(System.getProperty("java.version")).text(VersionInfo.getVersion());
        result.text(System.getProperty("flumen.java.hangLimit", ""));
    }

    /** In KiB: the heap in use, its limit, and the resident size or 0. */
    static void memory(Output result) {
        Runtime runtime = Runtime.getRuntime();
        result.number(kibibytes(runtime.totalMemory() - runtime.freeMemory())).number(kibibytes(runtime.maxMemory()));
        result.number(residentKibibytes());
    }

    /** Each counter that has not been stopped, with the name that Flume's /metrics gives it. */
    static void beans(Output result) throws JMException {
        // Asking for the platform's server would make it, which is costly where no plug-in has a bean.
        for (MBeanServer server : MBeanServerFactory.findMBeanServer(null)) {
            for (ObjectName bean : server.queryNames(new ObjectName("org.apache.flume*:*"), null)) {
                Map<String, Object> attributes = attributes(server, bean);
                String name = bean.toString().substring(bean.toString().indexOf('=') + 1);
                Object type = attributes.get("Type");
                if (!attributes.isEmpty() && String.valueOf(attributes.getOrDefault("StopTime", 0)).equals("0")) {
                    result.flag(true).text(type == null ? name : type + "." + name).pairs(attributes);
                }
            }
        }
        result.flag(false);
    }

    private static Map<String, Object> attributes(MBeanServer server, ObjectName bean) {
        Map<String, Object> attributes = new TreeMap<>();
        try {
            for (MBeanAttributeInfo attribute : server.getMBeanInfo(bean).getAttributes()) {
                // Of several, it leaves out those that throw.
                server.getAttributes(bean, new String[] {attribute.getName()})
                        .asList()
                        .forEach(read -> attributes.put(read.getName(), read.getValue()));
            }
        } catch (JMException unregistered) {
            attributes.clear();
        }
        return attributes;
    }

    private static int residentKibibytes() {
        try {
            for (String line : Files.readAllLines(Paths.get("/proc/self/status"), StandardCharsets.ISO_8859_1)) {
                if (line.startsWith("VmRSS:")) {
                    return Integer.parseInt(line.replaceAll("\\D", ""));
                }
            }
            return 0;
        } catch (IOException unknown) {
            return 0;
        }
    }

    private static int kibibytes(long bytes) {
        return (int) Math.min(Integer.MAX_VALUE, bytes / 1024);
    }
}
