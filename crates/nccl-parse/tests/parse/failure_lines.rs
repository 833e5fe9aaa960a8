//! What launchers, Python, PyTorch and the kernel write when a job fails. All inputs are synthetic.

use std::path::Path;

use nccl_parse::Table::{Calls, Exits, Notes, Settings, Warnings};
use nccl_parse::{Origin, Request};

use crate::support::{Random, files_below, gather, parse, parse_clean, read};

const TRACEBACK: &str = r#"Traceback (most recent call last):
  File "train.py", line 9, in <module>
    main()
  File "model.py", line 4, in forward
    else: raise ValueError(x)
          ^^^^^^^^^^^^^^^^^^^
ValueError: no such batch
"#;

const SUMMARY: &str = r#"Failures:
[1]:
  time      : 2026-12-29_22:16:25
  host      : n0.example
  rank      : 8 (local_rank: 0)
  exitcode  : -15 (pid: 70)
  error_file: <N/A>
  traceback : Signal 15 (SIGTERM) received by PID 70
------------------------------------------------------
Root Cause (first observed failure):
[0]:
  time      : 2026-12-29_22:16:22
  host      : n0.example
  rank      : 9 (local_rank: 1)
  exitcode  : 1 (pid: 71)
  error_file: /logs/1/error.json
  traceback : Traceback (most recent call last):
    File "train.py", line 3, in main
      step()
  KeyError: 'x'
======================================================
"#;

fn prefixed(prefix: &str, text: &str) -> String {
    text.lines().map(|line| format!("{prefix}{line}\n")).collect()
}

#[test]
fn a_traceback_is_one_row_behind_any_prefix() {
    for (prefix, writer) in [
        ("", "null null null null null"),
        ("[rank3]: ", "null null null 3 null"),
        ("[default1]:[rank9]: ", "null null null 9 1"),
        (" 2: [rank9]: ", "null null null 9 null"),
        ("2: ", "null null null null null"),
        ("gpu-07: ", "gpu-07 null null null null"),
        ("alder: [rank1]: ", "alder null null 1 null"),
        ("[1,5]<stderr>:", "null null null 5 null"),
        ("\x1b[36m(Worker pid=41, ip=10.0.0.2)\x1b[0m ", "null 10.0.0.2 41 null null"),
        ("(Worker_TP0 pid=7) ERROR 05-06 14:02:51 [executor.py:822] ", "null null 7 null null"),
        ("[pod/a-1/main] 2026-08-06T09:30:28.5Z [rank2]: ", "null null null 2 null"),
    ] {
        let parsed = parse_clean(prefixed(prefix, TRACEBACK));
        assert_eq!(parsed.kind, Some("nccl_log"), "{prefix}");
        assert_eq!(parsed.show(Warnings, "host address pid rank local_rank"), [writer], "{prefix}");
        assert_eq!(
            parsed.show(Warnings, "origin line place message"),
            ["python 7 model.py:4 in forward ValueError: no such batch"],
        );
    }
}

#[test]
fn mixed_tracebacks_keep_their_frames_only_behind_prefixes() {
    let other = TRACEBACK.replace("model.py", "data.py").replace("ValueError:", "data.Empty:");
    let mix = |first: &str, second: &str| {
        let pairs = TRACEBACK.lines().zip(other.lines());
        let text: String = pairs.map(|(a, b)| format!("{first}{a}\n{second}{b}\n")).collect();
        parse_clean(text).show(Warnings, "rank place")
    };
    assert_eq!(
        mix("[rank0]: ", "[rank1]: "),
        ["0 model.py:4 in forward", "1 data.py:4 in forward"]
    );
    assert_eq!(mix("", ""), ["null null", "null null"]);
}

#[test]
fn each_exception_of_a_chain_is_a_row() {
    let second = TRACEBACK.replace("ValueError: no such batch", "Epoch: 3\nKeyboardInterrupt");
    let text = format!("{TRACEBACK}\nDuring handling of the above exception:\n\n{second}");
    let messages = parse_clean(text).show(Warnings, "message");
    assert_eq!(messages, ["ValueError: no such batch", "KeyboardInterrupt"]);
}

#[test]
fn a_quotation_keeps_its_lines_and_its_rank() {
    let name = "ncclSystemError: System call failed.\nLast error:\n";
    let python = prefixed("[rank2]: ", &format!("{name}Failed to bind\nDisable NVLS\n"));
    assert_eq!(
        parse_clean(python).show(Warnings, "rank message"),
        ["2 Failed to bind\nDisable NVLS"]
    );
    let head = "[rank5]:[E314 09:51:07.6 ProcessGroupNCCL.cpp:6] [PG ID 1 PG GUID 3(tp) Rank 1] x";
    let parsed = parse_clean(format!("{head}\n{name}socketProgress: closed\nstep 4\n"));
    assert_eq!(
        parsed.show(Warnings, "rank process_group yearless_time place"),
        ["5 3 03-14 09:51:07 ProcessGroupNCCL.cpp:6", "5 null null null"]
    );
    assert_eq!(parsed.show(Warnings, "message")[1], "socketProgress: closed");
}

#[test]
fn each_block_of_torchruns_summary_is_an_exit() {
    for prefix in ["", "1: ", "n0: "] {
        let parsed = parse_clean(prefixed(prefix, SUMMARY));
        assert_eq!(
            parsed.show(Exits, "host pid rank local_rank exit_code signal root_cause local_time"),
            [
                "n0.example 70 8 0 -15 SIGTERM false 2026-12-29 22:16:25",
                "n0.example 71 9 1 1 null true 2026-12-29 22:16:22",
            ]
        );
        assert_eq!(
            parsed.show(Warnings, "rank place message"),
            ["9 train.py:3 in main KeyError: 'x'"]
        );
    }
}

#[test]
fn launchers_say_which_process_ended() {
    for (line, expected) in [
        (
            "E0314 09:41:07.4 14 api.py:874] failed (exitcode: -9) local_rank: 2 (pid: 16) of binary",
            "torchrun failed null 16 null 2 -9 SIGKILL",
        ),
        (
            "WARNING:api:Sending process 12 closing signal SIGTERM",
            "torchrun closing null 12 null null null SIGTERM",
        ),
        (
            "Received Signals.SIGHUP death signal, shutting down workers",
            "torchrun signalled null null null null null SIGHUP",
        ),
        (
            "ProcessExitedException: process 1 terminated with signal SIGSEGV",
            "torch failed null null null 1 -11 SIGSEGV",
        ),
        (
            "n2: [launch.py:3:sigkill_handler] ['python', '--local_rank=3'] exits with return code = -7",
            "deepspeed failed n2 null null null -7 SIGBUS",
        ),
        (
            "ERROR 03-14 09:41:08 utils.py:117] Worker VllmWorkerProcess pid 26 died, exit code: -6",
            "vllm failed null 26 null null -6 SIGABRT",
        ),
        (
            "mpirun noticed that process rank 3 with PID 0 on node n1 exited on signal 9 (Killed).",
            "mpirun failed n1 null 3 null -9 SIGKILL",
        ),
        (
            "  Process name: [[40712,1],5]\n  Exit code:    3",
            "mpirun failed null null 5 null 3 null",
        ),
        ("srun: error: n4: tasks 1-3: Killed", "slurm failed n4 null null null -9 SIGKILL"),
        ("srun: error: n4: task 0: Terminated", "slurm closing n4 null null null null SIGTERM"),
        ("      Reason:       OOMKilled", "kubernetes failed null null null null null null"),
        ("run.sh: line 5:   123 Bus error  python x", "shell failed null 123 null null -7 SIGBUS"),
        ("Segmentation fault (core dumped)", "shell failed null null null null -11 SIGSEGV"),
    ] {
        let columns = "origin event host pid rank local_rank exit_code signal";
        assert_eq!(parse_clean(format!("{line}\n")).show(Exits, columns), [expected], "{line}");
    }
}

#[test]
fn the_kernels_lines_in_each_spelling() {
    let xid = "NVRM: Xid (PCI:0000:3b:00): 79, pid=32, name=python3, GPU has fallen off the bus.";
    for (opening, expected) in [
        ("[ 1234.567890] ", "null null null"),
        ("[Wed May  6 14:02:50 2026] ", "null 2026-05-06 14:02:50 null"),
        ("May  6 14:02:50 b3-04 kernel: [12.5] ", "b3-04 null 05-06 14:02:50"),
        ("2026-05-06T14:02:50+0200 b3-04 kernel: ", "b3-04 2026-05-06 14:02:50 null"),
        ("b3-04: [12.5] ", "b3-04 null null"),
    ] {
        let parsed = parse_clean(format!("{opening}{xid}\n"));
        assert_eq!(parsed.show(Warnings, "host local_time yearless_time"), [expected]);
        assert_eq!(parsed.show(Warnings, "pid place message"), [format!("32 0000:3b:00 {xid}")]);
    }
    let killed = parse_clean("[9.1] Memory cgroup out of memory: Killed process 77 (python)\n");
    assert_eq!(killed.show(Warnings, "origin pid"), ["kernel 77"]);
}

#[test]
fn crashes_outside_python() {
    let assertion = "/a/Index.cu:16: gather: block: [0,0,0], thread: [1,0,0] Assertion `i` failed.";
    let parsed = parse_clean(format!(
        "{assertion}\n{assertion}\n\
         terminate called after throwing an instance of 'std::bad_alloc'\n  what():  no room\n\
         [n1:44   :0:45] Caught signal 11 (Segmentation fault)\n\
         CUDA error: unspecified launch failure\n"
    ));
    assert_eq!(
        parsed.show(Warnings, "origin host pid message"),
        [
            &format!("cuda null null {assertion}"),
            "cpp null null std::bad_alloc: no room",
            "cpp n1 44 Caught signal 11 (Segmentation fault)",
            "cuda null null CUDA error: unspecified launch failure",
        ]
    );
}

#[test]
fn an_error_file_is_its_exception() {
    let report = format!(
        r#"{{"message": {{"message": "x", "extraInfo": {{"py_callstack": {TRACEBACK:?}}}}}}}"#
    );
    assert_eq!(
        parse_clean(report).show(Warnings, "line place message"),
        ["1 model.py:4 in forward ValueError: no such batch"]
    );
}

#[test]
fn nccls_notes_are_kept_once_and_are_no_warnings() {
    let parsed = parse_clean(prefixed(
        "(Worker pid=5) n1:5:5 [0] ",
        "NCCL INFO Bootstrap: Using eth0:10.0.0.1<0> [repeated 7x across cluster]\n\
         NCCL INFO NCCL_IB_TC set by environment to 4. [repeated 7x across cluster] (Ray does so.)\n\
         NCCL INFO init.cc:555 -> 2\n\
         NCCL INFO init.cc:555 -> 2\n\
         NCCL INFO Trees [0] 1/-1/-1->0->-1\n\
         net.cc:208 (init) NCCL ATTN Failed to initialize NET plugin IB [repeated 2x across cluster]\n\
         NCCL INFO PutSignal: opCount 1 sendbuff 0x1 recvbuff 0x2 count 4 datatype 7 op 0 root 1 comm 0x5 [nranks=2] stream 0x6\n",
    ));
    assert_eq!(
        parsed.show(Notes, "origin message"),
        [
            "ray [repeated 7x across cluster]",
            "nccl Bootstrap: Using eth0:10.0.0.1<0>",
            "nccl init.cc:555 -> 2",
        ]
    );
    assert_eq!(parsed.show(Settings, "value"), ["4"]);
    assert_eq!(parsed.show(Warnings, "repeats message"), ["2 Failed to initialize NET plugin IB"]);
    assert_eq!(parsed.show(Calls, "collective root redop"), ["put_signal 1 null"]);
}

#[test]
fn secrets_in_failures_are_masked() {
    let exception = TRACEBACK.replace("no such batch", "HF_TOKEN=hunter2");
    let exit = "['python', '--password', 'hunter2'] exits with return code = 1\n";
    let rows = parse_clean(exception + exit).all_except("").join("\n");
    assert_eq!((rows.matches("***").count(), rows.contains("hunter2")), (2, false), "{rows}");
}

#[test]
fn healthy_output_and_prose_are_no_failures() {
    let ignored = format!("Exception ignored in: <function f>\n{TRACEBACK}");
    for text in [
        &ignored,
        "[rank0]:[W1229 22:16:23.7 ProcessGroupNCCL.cpp:1575] Warning: not destroyed\n",
        "MeanSquaredError: 0.25\nFailures:\n[0]:\n  host : none\n",
        "Look for `Received 15 death signal` or `NVRM: Xid (PCI:0000:3b:00): 79` there.\n",
        "log.warning(\"Sending process %s closing signal %s\", pid, name)\n",
    ] {
        assert_eq!(parse_clean(text).kind, None, "{text}");
    }
}

#[test]
fn this_crates_source_code_holds_no_failures() {
    let files = files_below(Path::new(env!("CARGO_MANIFEST_DIR")));
    for path in files.iter().filter(|path| path.extension().is_some_and(|name| name == "rs")) {
        let origin = Origin::named(path.to_string_lossy());
        let parsed =
            gather(&Request::everything(), |parser| parser.parse(origin, &mut &read(path)[..]));
        let foreign = parsed.show(Warnings, "origin").into_iter().filter(|origin| origin != "nccl");
        assert_eq!(foreign.count() + parsed.rows(Exits).len(), 0, "{}", path.display());
    }
}

#[test]
fn a_cut_summary_gives_no_wrong_number() {
    let whole = parse(SUMMARY);
    let mut random = Random(1);
    for _ in 0..100 {
        let cut = parse(&SUMMARY[..random.below(SUMMARY.len())]);
        for (row, whole_row) in cut.rows(Exits).iter().zip(whole.rows(Exits)) {
            for column in ["rank", "local_rank", "pid", "exit_code"] {
                let value = row[column].int();
                assert!(value.is_none() || value == whole_row[column].int(), "{column}");
            }
        }
    }
}
