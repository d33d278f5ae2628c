<!-- The lib directory of a Flume home, for plug-ins that do not link on later releases. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>flumen.peers</groupId>
  <artifactId>flume-1.7</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.flume</groupId>
      <artifactId>flume-ng-node</artifactId>
      <version>1.7.0</version>
    </dependency>
    <dependency>
      <groupId>org.apache.flume.flume-ng-sources</groupId>
      <artifactId>flume-taildir-source</artifactId>
      <version>1.7.0</version>
    </dependency>
  </dependencies>
</project>
