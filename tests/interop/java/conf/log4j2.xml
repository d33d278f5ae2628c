<!-- Like the settings that Flume 1.11 comes with, these log only to a file. Tests move real Flume's log to the console. -->
<Configuration status="error">
  <Appenders>
    <File name="file" fileName="flume.log" createOnDemand="true">
      <PatternLayout pattern="%d %p [%t] %c - %m%n"/>
    </File>
    <Console name="console">
      <PatternLayout pattern="%d %p [%t] %c - %m%n"/>
    </Console>
  </Appenders>
  <Loggers>
    <Root level="info">
      <AppenderRef ref="${sys:test.appender:-file}"/>
    </Root>
  </Loggers>
</Configuration>
