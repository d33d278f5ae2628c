import java.nio.charset.StandardCharsets;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.broker.BrokerService;
import org.apache.activemq.command.ActiveMQQueue;

/**
 * A real broker that keeps its queue "events" on disk. It adds numbered messages to the queue, prints
 * "READY", and prints "EMPTY" once every message is acknowledged.
 */
public final class ActiveMqPeer {
    private static final ActiveMQQueue QUEUE = new ActiveMQQueue("events");

    /** The arguments are the port, the first number, and the number after the last. */
    public static void main(String[] arguments) throws Exception {
        var broker = new BrokerService();
        broker.setUseJmx(false);
        broker.start();
        send(broker, Integer.parseInt(arguments[1]), Integer.parseInt(arguments[2]));
        broker.startTransportConnector(broker.addConnector("tcp://127.0.0.1:" + arguments[0]));
        System.out.println("READY");
        while (broker.getDestination(QUEUE).getDestinationStatistics().getMessages().getCount() > 0) {
            Thread.sleep(20);
        }
        System.out.println("EMPTY");
        broker.waitUntilStopped();
    }

    private static void send(BrokerService broker, int first, int end) throws JMSException {
        var connection = new ActiveMQConnectionFactory(broker.getVmConnectorURI()).createConnection();
        var session = connection.createSession(true, Session.SESSION_TRANSACTED);
        var producer = session.createProducer(QUEUE);
        for (int number = first; number < end; number++) {
            producer.send(message(session, number));
        }
        session.commit();
        connection.close();
    }

    /** Text and bytes in turn. */
    private static Message message(Session session, int number) throws JMSException {
        String body = "message " + number + " \u4e2d";
        Message message;
        if (number % 2 == 0) {
            message = session.createTextMessage(body);
        } else {
            var bytes = session.createBytesMessage();
            bytes.writeBytes(body.getBytes(StandardCharsets.UTF_8));
            message = bytes;
        }
        message.setIntProperty("number", number);
        return message;
    }
}
