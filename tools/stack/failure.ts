/** An error whose message says all that a person needs, so that `./x` prints no stack trace. */
export class Failure extends Error {}
