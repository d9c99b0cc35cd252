// The constants of `Matches`.

const NEGATIVE = 0u;
const POSITIVE = 1u;
const IGNORED = 2u;

