//! rccl-tests' CSV and JSON.
#![no_main]

const HEADER: &[u8] =
    b"numCycle,collective,ranks,rankspernode,gpusperrank,size,type,redop,inplace,\
time,algbw,busbw,#wrong\n0,AllReduce,2,4,2,2,1024,float,sum,0,50.00,20.97,31.46,0\n";
const RECORD: &[u8] = br#"{"name":"AllReduce","gpus":2,"size":8,"type":"float","inPlace":0,"time":1,"algBw":1,"busBw":1,"wrong":"0"}"#;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for parts in
        [[b"", b"", bytes], [HEADER, b"", bytes], [RECORD, b"\n", bytes], [b"[", RECORD, bytes]]
    {
        nccl_fuzz::parse(parts.concat().as_slice());
    }
});
