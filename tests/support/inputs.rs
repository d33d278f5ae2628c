//! Files as people save them, and the rows that each must give in the text columns `sku`, `name` and `city`.

pub const INPUT_NAMES: &str = "sku,name,city";
/// For the DataHub emulator.
pub const INPUT_COLUMNS: &str = "--columns sku:STRING,name:STRING,city:STRING";

pub struct Input {
    pub name: &'static str,
    pub content: &'static [u8],
    /// The sink's `serializer`.
    pub serializer: &'static str,
    /// The sink's `serializer.charset`.
    pub charset: &'static str,
    pub rows: &'static [[&'static str; 3]],
    /// How many headers, titles and empty rows it has.
    pub left_out: u64,
}

const CLEAN: Input = Input {
    name: "clean.csv",
    content: b"A1,Tea,Paris\nA2,Jam,Lyon\n",
    serializer: "DELIMITED",
    charset: "UTF-8",
    rows: &[["A1", "Tea", "Paris"], ["A2", "Jam", "Lyon"]],
    left_out: 0,
};

pub const INPUTS: &[Input] = &[
    CLEAN,
    Input { name: "all-quoted.csv", content: b"\"A1\",\"Tea\",\"Paris\"\n\"A2\",\"Jam\",\"Lyon\"", ..CLEAN },
    Input {
        name: "array.json",
        content: b"[\n  {\"sku\": \"A1\", \"name\": \"Tea\", \"city\": \"Paris\"},\n  \
                   {\"sku\": \"A2\", \"name\": \"Jam\", \"city\": \"Lyon\"}\n]\n",
        serializer: "JSON",
        ..CLEAN
    },
    Input { name: "cr-line-ends.csv", content: b"A1,Tea,Paris\rA2,Jam,Lyon\r", ..CLEAN },
    Input {
        name: "decimal-commas.csv",
        content: b"sku;name;city\nA1;1,50;2,75\n",
        rows: &[["A1", "1,50", "2,75"]],
        left_out: 1,
        ..CLEAN
    },
    Input {
        name: "gbk.csv",
        content: b"A1,\xc2\xcc\xb2\xe8,\xb1\xb1\xbe\xa9\n",
        charset: "GBK",
        rows: &[["A1", "绿茶", "北京"]],
        ..CLEAN
    },
    Input {
        name: "header-reordered.csv",
        content: b"City,SKU,Name\r\nParis,A1,Tea\r\nLyon,A2,Jam\r\n",
        left_out: 1,
        ..CLEAN
    },
    Input {
        name: "header.csv",
        content: b"sku,name,city\nA1,Tea,Paris\nA2,Jam,Lyon\n",
        left_out: 1,
        ..CLEAN
    },
    Input {
        name: "quoted-line-break.csv",
        content: b"A1,Tea,\"12 High St\nFlat 2, Soho, London\"\nA2,Jam,Lyon\n",
        rows: &[["A1", "Tea", "12 High St\nFlat 2, Soho, London"], ["A2", "Jam", "Lyon"]],
        ..CLEAN
    },
    Input {
        name: "semicolons.csv",
        content: b"sku;name;city\nA1;Tea;Paris\nA2;Jam;Lyon\n",
        left_out: 1,
        ..CLEAN
    },
    Input {
        name: "title-and-empty-rows.csv",
        content: b"Sales report Q3,,\n,,\nsku,name,city\nA1,Tea,Paris\n\nA2,Jam,Lyon\n,,\n",
        left_out: 5,
        ..CLEAN
    },
];

impl Input {
    /// The settings of a sink that cuts its rows, for `flow`.
    pub fn sink_settings(&self) -> String {
        let Self { serializer, charset, .. } = self;
        format!("serializer={serializer};serializer.fieldnames={INPUT_NAMES};serializer.charset={charset}")
    }

    /// The rows as the DataHub emulator prints them.
    pub fn records(&self) -> Vec<String> {
        self.rows.iter().map(|row| serde_json::json!(row).to_string()).collect()
    }
}
