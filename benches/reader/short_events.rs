//! Trace Event JSON as a small program would print it. `benches/tokenisers` includes this file too.

/// Times in no order, so that they all have to be sorted.
pub fn scattered_us(index: u64) -> u64 {
    1_790_000_000_000_000 + index.wrapping_mul(2_654_435_761) % (1 << 32) * 100
}

/// Children come before their parents, and a third of the spans are `B` and `E`.
pub fn request(index: u64) -> String {
    let ts = scattered_us(index);
    let place = format!(r#""cat":"app","pid":4242,"tid":{}"#, index % 16);
    let query = index % 64;
    let [query_ts, parse_ts, end_ts] = [10, 20, 90].map(|offset| ts + offset);
    format!(
        r#"{{"ph":"B","name":"request",{place},"ts":{ts},"args":{{"path":"/items/{index}"}}}}
{{"ph":"X","name":"parse",{place},"ts":{parse_ts}.125,"dur":10.5,"args":{{}}}}
{{"ph":"X","name":"query {query}",{place},"ts":{query_ts},"dur":50,"args":{{"rows":{index},"table":"users"}}}}
{{"ph":"E",{place},"ts":{end_ts}}}
"#
    )
}
