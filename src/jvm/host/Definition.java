package flumen.host;

import java.lang.reflect.InvocationTargetException;
import java.util.Map;
import org.apache.flume.Context;

/** What the configuration says of one component, and its way to the agent. */
final class Definition {
    final String name;
    private final String className;
    private final Map<String, String> settings;
    private final Link link;
    private final int instance;

    Definition(Link link, int instance, Input arguments) {
        this.link = link;
        this.instance = instance;
        name = arguments.text();
        className = arguments.text();
        settings = arguments.pairs();
    }

    /** A new one each time, since a plug-in may change it. */
    Context context() {
        return new Context(settings);
    }

    <T> T newObject(Class<T> contract) throws ReflectiveOperationException {
        Class<?> found = Class.forName(className);
        if (!contract.isAssignableFrom(found)) {
            throw new ClassCastException(className + " does not implement " + contract.getName());
        }
        try {
            return contract.cast(found.getConstructor().newInstance());
        } catch (InvocationTargetException thrown) {
            if (thrown.getCause() instanceof RuntimeException) {
                throw (RuntimeException) thrown.getCause();
            }
            throw thrown;
        }
    }

    /** See {@link Link#call}. */
    Input callAgent(Output request) {
        return link.call(instance, request);
    }
}
