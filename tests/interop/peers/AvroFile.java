import java.io.File;
import java.math.BigDecimal;
import java.util.StringJoiner;
import org.apache.avro.Conversions;
import org.apache.avro.Schema;
import org.apache.avro.file.DataFileReader;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;

/** Reads an Avro container of records, and prints the fields of each on a line, with tabs between them. */
public final class AvroFile {
    private AvroFile() {}

    public static void main(String[] arguments) throws Exception {
        GenericData data = new GenericData();
        data.addLogicalTypeConversion(new Conversions.DecimalConversion());
        var datums = new GenericDatumReader<GenericRecord>(null, null, data);
        try (var records = new DataFileReader<>(new File(arguments[0]), datums)) {
            for (GenericRecord record : records) {
                StringJoiner line = new StringJoiner("\t");
                for (Schema.Field field : record.getSchema().getFields()) {
                    Object value = record.get(field.pos());
                    line.add(value instanceof BigDecimal ? ((BigDecimal) value).toPlainString() : "" + value);
                }
                System.out.println(line);
            }
        }
    }
}
