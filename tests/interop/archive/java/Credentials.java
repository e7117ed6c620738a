package archive;

import static java.nio.charset.StandardCharsets.US_ASCII;

import io.aeron.security.CredentialsSupplier;

/** What a client sends on connecting, and its answer to the sample authenticator's challenge. */
record Credentials(String greeting, String answer) implements CredentialsSupplier {
    @Override
    public byte[] encodedCredentials() {
        return greeting.getBytes(US_ASCII);
    }

    @Override
    public byte[] onChallenge(byte[] challenge) {
        Check.equal("challenge!", new String(challenge, US_ASCII), "the challenge");
        return answer.getBytes(US_ASCII);
    }
}
