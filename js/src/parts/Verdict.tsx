import { Prose } from "./Prose";

export interface Action {
  action: string;
  saves: string;
  evidence: string;
}

export interface VerdictData {
  sentence: string;
  /** The best first. */
  actions: Action[];
  /** What its shares and the budget's are of, where that is not the whole window. */
  left_out: string;
}

/** What was lost, and the one thing to do. */
export function Verdict({ verdict }: { verdict: VerdictData }) {
  const [first] = verdict.actions;
  return (
    <div class="uc-lead">
      <p class="uc-sentence">
        <Prose text={verdict.sentence} />
      </p>
      {first && <Advice {...first} />}
    </div>
  );
}

export function Advice({ action, saves, evidence }: Action) {
  return (
    <div class="uc-advice">
      <p>
        <b>
          <Prose text={action} />
        </b>{" "}
        <span class="uc-saves">{saves}</span>
      </p>
      <p class="uc-evidence uc-muted">
        <Prose text={evidence} />
      </p>
    </div>
  );
}
