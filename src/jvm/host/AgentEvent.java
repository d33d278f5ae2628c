package flumen.host;

import org.apache.flume.event.SimpleEvent;

/** An event that came from the agent, and was not made by a plug-in. It is public for those that use reflection. */
public final class AgentEvent extends SimpleEvent {}
