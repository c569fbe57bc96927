// What `page/data.json` holds. `sampler.rs`, `view.rs` and `errors.rs` write it.
// Times are in seconds, and rates are per second.

export interface Data {
  view: View | null;
  /** Why the view is out of date, if it is. */
  failure: string | null;
  history: Point[];
  errors: ErrorEntry[];
}

export interface View {
  time: number;
  name: string;
  state: string;
  uptime: number;
  problems: string[];
  bottleneck: { component: string | null; text: string };
  components: Component[];
  workers: Worker[];
  checkpoints: Checkpoints | null;
}

export interface Component {
  name: string;
  is_spout: boolean;
  executors: number;
  tasks: number;
  inputs: { component: string; stream: string; grouping: string }[];
  input_rate: number;
  output_rate: number;
  failure_rate: number;
  emitted: number;
  load: { busy: number; blocked: number; queue: number } | null;
  /** A bolt's busy time for each tuple, which includes the time of a shell bolt's child. */
  time_per_tuple: number | null;
  latency: Percentiles | null;
  watermark_ms: number | null;
  late: number;
}

export interface Percentiles {
  p50: number;
  p99: number;
}

export interface Worker {
  host: string;
  pid: number | null;
  address: string | null;
  restarts: number;
  silent_secs: number | null;
  components: string[];
}

export interface Checkpoints {
  last: { number: number; age_secs: number; bytes: number; duration_secs: number | null } | null;
  completed: number;
  failed: number;
  recoveries: number;
}

export interface Point {
  time: number;
  emitted: number;
  acked: number;
  failed: number;
  /** From a spout's emit to its ack. */
  complete: Percentiles | null;
  /** In `execute`, in the slowest bolt. */
  execute: Percentiles | null;
}

export interface ErrorEntry {
  time: number;
  source: string;
  message: string;
  count: number;
}
