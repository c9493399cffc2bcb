use super::{NONE, node};

#[test]
fn overrides_move_a_brokers_listeners_and_never_a_controllers() {
    let file = node("advertised.listeners=PLAINTEXT://old:9092,CONTROLLER://voter:9093");
    let advertised = |text| {
        let listeners = file.with_overrides(NONE, [("advertised.listeners", text)]).listeners;
        [&listeners.broker[0], &listeners.controller[0]].map(|it| it.advertised.clone().unwrap().host)
    };
    assert_eq!(advertised("PLAINTEXT://new:9092"), ["new", "voter"]);
    assert_eq!(advertised("PLAINTEXT://new:9092,CONTROLLER://new:9093"), ["old", "voter"]);
}

#[test]
fn only_the_file_may_ask_for_over_1024_threads() {
    let threads = |text| {
        node("num.io.threads=2000").with_overrides([("num.io.threads", text)], NONE).network.io_threads
    };
    assert_eq!([threads("1024"), threads("1025")], [1024, 2000]);
}
