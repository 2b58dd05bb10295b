//! Seeded properties of what people write in a config: JSON pointers, spans and sizes.

use fastrand::Rng;
use onceward_engine::{Pointer, Size, Span};
use serde_json::{Value, json};

fn seeds() -> impl Iterator<Item = (u64, Rng)> {
    (0..3000).map(|seed| (seed, Rng::with_seed(seed)))
}

const NAMES: [&str; 13] = ["a", "", "0", "1", "01", "+1", "-", "a/b", "~", "~1", "\"", "é", " "];

fn document(random: &mut Rng, depth: u32) -> Value {
    match random.u8(..if depth == 0 { 3 } else { 12 }) {
        0 => json!(random.i64(..)),
        1 => json!(random.choice(NAMES)),
        2 => json!(random.bool().then_some(true)),
        3..6 => (0..3).map(|_| document(random, depth - 1)).collect(),
        _ => NAMES.into_iter().map(|name| (name, document(random, depth - 1))).collect(),
    }
}

#[test]
fn a_pointer_finds_what_serde_json_finds() {
    let mut found = 0;
    for (seed, mut random) in seeds() {
        let document = document(&mut random, 2);
        let json = if random.bool() { format!("{document:#}") } else { document.to_string() };
        let steps = (0..random.usize(1..=2)).map(|_| random.choice(NAMES).unwrap());
        let text: String = steps.map(|step| format!("/{}", step.replace('~', "~0").replace('/', "~1"))).collect();
        let expected = match document.pointer(&text) {
            Some(Value::String(text)) => Some(text.clone()),
            Some(Value::Number(number)) => Some(number.to_string()),
            _ => None,
        };
        let pointer = Pointer::try_from(text.clone()).unwrap();
        assert_eq!(pointer.text(&json).as_deref(), expected.as_deref(), "seed {seed}: {text}");
        assert_eq!(pointer.to_string(), text);
        found += usize::from(expected.is_some());
        // Text that is cut short may hold the value or not, but must not panic.
        _ = pointer.text(&json[..json.floor_char_boundary(random.usize(..json.len()))]);
    }
    assert!(found > 300);
}

#[test]
fn a_dotted_path_is_refused_with_the_pointer_that_was_meant() {
    for path in ["payload.orderId", "$.payload.orderId"] {
        assert!(Pointer::try_from(path.to_owned()).unwrap_err().contains("\"/payload/orderId\""));
    }
}

#[test]
fn a_span_is_the_sum_of_its_parts_and_is_printed_so_that_it_reads_back() {
    for (seed, mut random) in seeds() {
        let units = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
        let (first, space) = (random.usize(..units.len()), if random.bool() { " " } else { "" });
        let parts: Vec<_> = units[first..].iter().map(|(unit, millis)| (random.i64(0..500), unit, millis)).collect();
        let text: String = parts.iter().map(|(count, unit, _)| format!("{count}{unit}{space}")).collect();
        let span = Span(parts.iter().map(|(count, _, millis)| count * *millis).sum());
        assert_eq!(text.parse(), Ok(span), "seed {seed}: {text}");
        assert_eq!(span.to_string().parse(), Ok(span), "seed {seed}: {span}");
    }
}

#[test]
fn a_span_with_no_one_length_is_refused() {
    for text in ["", "30", "-1s", "1s ago", "1 month", "1y", "soon", "99999999999999999999h", "175000000h"] {
        assert!(text.parse::<Span>().is_err_and(|error| error.contains("\"30s\"")), "{text}");
    }
}

#[test]
fn a_size_is_its_number_times_its_unit() {
    let units = [("B", 1), ("KB", 1000), ("KiB", 1 << 10), (" MB", 1_000_000), ("mib", 1 << 20), ("GiB", 1 << 30)];
    for (seed, mut random) in seeds() {
        let (count, (unit, bytes)) = (random.usize(..5000), random.choice(units).unwrap());
        assert_eq!(Size::try_from(format!("{count}{unit}")), Ok(Size(count * bytes)), "seed {seed}");
    }
    for text in ["", "MiB", "-1MiB", "4 mebis", "lots"] {
        assert!(Size::try_from(text.to_owned()).is_err_and(|error| error.contains("\"64KiB\"")), "{text}");
    }
}

#[test]
fn any_text_is_read_or_refused_in_words_that_quote_it() {
    let pieces = ["1", "9999999999", ".", "-", " ", "s", "m", "h", "P", "T", "KiB", "e", "/", "~", ":", "é", "\0"];
    for (seed, mut random) in seeds() {
        let text: String = (0..random.usize(..7)).filter_map(|_| random.choice(pieces)).collect();
        let span = text.parse::<Span>().inspect(|span| assert!(span.0 >= 0, "seed {seed}"));
        let errors = [span.err(), Size::try_from(text.clone()).err(), Pointer::try_from(text.clone()).err()];
        assert!(errors.iter().flatten().all(|error| error.contains(&format!("{text:?}"))), "seed {seed}");
    }
}
