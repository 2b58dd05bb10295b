//! The files that a schema may import with no reference, because registries and serializers have them built in.

/// The source of one, if it is known. Those of `google/protobuf` come with the compiler.
pub fn source(file: &str) -> Option<String> {
    let (folder, name) = file.strip_suffix(".proto")?.rsplit_once('/')?;
    let body = match (folder, name) {
        ("confluent", "meta") => META.into(),
        ("confluent/types", "decimal") => r#"import public "confluent/type/decimal.proto";"#.into(),
        ("confluent/type", "decimal") => message("Decimal", "bytes value, uint32 precision, int32 scale"),
        ("confluent/type", "variant") => message("Variant", "bytes metadata, bytes value"),
        ("google/type", _) => google_type(name)?,
        _ => return None,
    };
    Some(format!(r#"syntax = "proto3"; package {}; {body}"#, folder.replace('/', ".")))
}

const META: &str = r#"
    import "google/protobuf/descriptor.proto";
    message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
    message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; repeated Rule rules = 4; }
    extend google.protobuf.FileOptions { Meta file_meta = 1088; }
    extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
    extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
    extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
    extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }
"#;

fn google_type(name: &str) -> Option<String> {
    let import = |file: &str| format!(r#"import "google/protobuf/{file}.proto";"#);
    Some(match name {
        "calendar_period" => {
            enumeration("CalendarPeriod", "CALENDAR_PERIOD_UNSPECIFIED DAY WEEK FORTNIGHT MONTH QUARTER HALF YEAR")
        }
        "color" => {
            import("wrappers")
                + &message("Color", "float red, float green, float blue, google.protobuf.FloatValue alpha")
        }
        "date" => message("Date", "int32 year, int32 month, int32 day"),
        "datetime" => {
            let fields = "int32 year, int32 month, int32 day, int32 hours, int32 minutes, int32 seconds, int32 nanos, \
                          google.protobuf.Duration utc_offset, TimeZone time_zone";
            import("duration") + &message("DateTime", fields) + &message("TimeZone", "string id, string version")
        }
        "dayofweek" => {
            enumeration("DayOfWeek", "DAY_OF_WEEK_UNSPECIFIED MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY SUNDAY")
        }
        "decimal" => message("Decimal", "string value"),
        "expr" => message("Expr", "string expression, string title, string description, string location"),
        "fraction" => message("Fraction", "int64 numerator, int64 denominator"),
        "interval" => {
            let fields = "google.protobuf.Timestamp start_time, google.protobuf.Timestamp end_time";
            import("timestamp") + &message("Interval", fields)
        }
        "latlng" => message("LatLng", "double latitude, double longitude"),
        "localized_text" => message("LocalizedText", "string text, string language_code"),
        "money" => message("Money", "string currency_code, int64 units, int32 nanos"),
        "month" => enumeration(
            "Month",
            "MONTH_UNSPECIFIED JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER",
        ),
        "postal_address" => message(
            "PostalAddress",
            "int32 revision, string region_code, string language_code, string postal_code, string sorting_code, \
             string administrative_area, string locality, string sublocality, repeated string address_lines, \
             repeated string recipients, string organization",
        ),
        "quaternion" => message("Quaternion", "double x, double y, double z, double w"),
        "timeofday" => message("TimeOfDay", "int32 hours, int32 minutes, int32 seconds, int32 nanos"),
        _ => return None,
    })
}

/// With its fields numbered from 1.
fn message(name: &str, fields: &str) -> String {
    let fields = fields.split(',').zip(1..).map(|(field, number)| format!("{field} = {number};"));
    format!("message {name} {{ {} }}", String::from_iter(fields))
}

/// With its values numbered from 0.
fn enumeration(name: &str, values: &str) -> String {
    let values = values.split(' ').zip(0..).map(|(value, number)| format!("{value} = {number};"));
    format!("enum {name} {{ {} }}", String::from_iter(values))
}
